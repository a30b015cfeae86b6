"""A frame as Android prints it in a tombstone, and in the Android runtime's dump of a thread."""

from __future__ import annotations

import re
from dataclasses import replace

from bindprobe.logs.formats.frames import native
from bindprobe.logs.reports import LogFrame
from bindprobe.model.outcome import Frame

NUMBERED = r"#(?P<number>\d{2,4}) pc (?:0x)?(?P<offset>[0-9a-f]{4,16})\b"
_FRAME = re.compile(rf"{NUMBERED} ?(?P<rest>.*)")
_REMARK = re.compile(r" \((?:BuildId: ?\w*\)?|offset (?:0x)?[0-9a-f]+\)|deleted\))| \[DEDUPED\]")
# A web form turns the plus sign before the distance into a space.
_PARTS = re.compile(r"(?P<path>.*?)(?: \((?P<symbol>.*?)(?:[ +]{1,2}\d+)?\)?)?")
_METHOD = re.compile(r"(?:[\w.$\[\]]+ )?(?P<name>[\w$-]+(?:\.[\w$<>-]+)+)(?:\(.*)?")
_COMPILED_JAVA = re.compile(r"\.(?:oat|odex|vdex|dex|jar|art)\b|jit-(?:code-|zygote-)?cache|dalvik-")
_RUNTIME = re.compile(
    r"""^/(?:apex|system)/.*/
        (?:lib(?:art(?:d|base|-compiler)?|dvm|base|log|android_runtime|nativehelper|nativeloader|sigchain|openjdk\w*
                |backtrace|unwindstack)\.so | linker(?:64)? | app_process\d*)$""",
    re.VERBOSE,
)
_JNI_WRAPPERS = ("_JNIEnv::", "_JavaVM::")


def android_frame(text: str) -> LogFrame | None:
    """`#00 pc 0004a1c0 /data/app/x/base.apk!libz.so (offset 0x1000) (inflate+48) (BuildId: 1f)`, after any prefix."""
    if not (match := _FRAME.search(text)):
        return None
    parts = _PARTS.fullmatch(_REMARK.sub("", match["rest"]))
    assert parts
    path, symbol = parts["path"], parts["symbol"] or ""
    is_java = bool(_COMPILED_JAVA.search(path)) and not path.endswith(".so")
    if (is_java or path.endswith(".apk")) and (method := _METHOD.fullmatch(symbol)) and ".cfi" not in symbol:
        return LogFrame(Frame("java", method["name"]))
    is_mapped_file = bool(path) and not path.startswith(("<", "[anon"))
    library = path.rpartition("!")[2] if is_mapped_file else None
    frame = native(symbol, library, offset=match["offset"] if library else None).frame
    if is_java or _RUNTIME.match(path) or (frame.function or "").startswith(_JNI_WRAPPERS):
        frame = replace(frame, from_runtime=True)
    return LogFrame(frame)
