"""The fork server as the API offers it."""

from __future__ import annotations

from bindprobe.files.space import for_callers
from bindprobe.running import forkserver


class ForkServer(forkserver.ForkServer):
    __doc__ = forkserver.ForkServer.__doc__
    __init__ = for_callers()(forkserver.ForkServer.__init__)
    run = for_callers()(forkserver.ForkServer.run)
