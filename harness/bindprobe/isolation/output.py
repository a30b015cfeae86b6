"""Collecting what a target writes, in bounded memory."""

from __future__ import annotations

import os

KEPT = 128 * 1024
"""Bytes kept from each end of a stream."""
_READS_AT_ONCE = 32


class Capture:
    """A pipe that is emptied as it fills, so that a flood neither blocks the target nor grows the monitor."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._kept = bytearray()
        self._dropped = 0

    def drain(self) -> None:
        for _ in range(_READS_AT_ONCE):
            try:
                self._kept += os.read(self.reader, 65536)
            except BlockingIOError:
                return
            if (surplus := len(self._kept) - 2 * KEPT) > 0:
                del self._kept[KEPT : KEPT + surplus]
                self._dropped += surplus

    def text(self) -> str:
        self.drain()
        gap = f"\n[... {self._dropped} bytes left out ...]\n".encode() if self._dropped else b""
        return (self._kept[:KEPT] + gap + self._kept[KEPT:]).decode(errors="replace")

    def clear(self) -> None:
        self.drain()
        self._kept.clear()
        self._dropped = 0
