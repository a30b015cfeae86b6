"""Whether a faulty error path is the library's, or that of Python or the system."""

from __future__ import annotations

import re
from collections.abc import Callable

from bindprobe.checks.oom.naming import allocator_of, own_frames
from bindprobe.checks.oom.plan import Result, Site
from bindprobe.checks.oom.trials import Trial
from bindprobe.model.outcome import Outcome, Verdict

_SETS_NO_ERROR = re.compile(
    r"(?:m|c|re)alloc$|memalign$|_?Py(?:Mem|Object)_\w*(?:[Mm]alloc|[Cc]alloc|[Rr]ealloc|Strdup)|PyThread_"
    r"|Py_(?:De|En)codeLocale|PyDict_GetItem(?:String)?$|PySys_GetObject|Py(?:Object_HasAttr|Mapping_HasKey)(?:String)?$"
)
_LACKS_AN_ERROR = re.compile(r"without (?:setting |raising )?(?:an )?(?:exception|error)")


def is_runtimes_fault(outcome: Outcome, site: Site, run_probe: Callable[[Site], Trial]) -> bool:
    """Whether the function that the library called never returned, or returned with no exception set.

    A probe tells. An exception from `new` is the one right way not to return.
    """
    assert outcome.failed_allocation
    if not site.library_frame or outcome.cause == "uncaught-exception" or outcome.verdict is Verdict.LEAK:
        return False
    if outcome.exception == "SystemError":
        is_silent = site.through_python and _LACKS_AN_ERROR.search(outcome.message or "")
        if not is_silent or _SETS_NO_ERROR.match(allocator_of(site)):
            return False
    elif own_frames(outcome.frames)[:1] != own_frames(outcome.failed_allocation.frames)[:1]:
        return False
    probe = run_probe(site)
    result = probe.record.failed and probe.record.failed.result
    if outcome.exception == "SystemError":
        return result is Result.RETURNED_WITHOUT_ERROR
    return result is Result.STARTED and probe.outcome.verdict is not Verdict.OK
