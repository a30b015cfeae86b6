"""What a signal says of its cause."""

from __future__ import annotations

# Linux maps nothing below this address, so a fault there is a field or an element reached through a null pointer.
_NULL_PAGES = 0x10000
_SENT_BY_A_PROCESS = frozenset({"SI_USER", "SI_TKILL", "SI_QUEUE"})


def fault_cause(signal: str | None, signal_code: str | None, fault_address: int | None) -> str | None:
    """What a signal says of its own cause, or None where it says nothing, as with an abort."""
    if signal_code in _SENT_BY_A_PROCESS:
        return None
    if signal == "SIGFPE":
        return "arithmetic-error"
    if signal == "SIGILL":
        return "illegal-instruction"
    if signal == "SIGBUS":
        return "bus-error"
    if signal != "SIGSEGV":
        return None
    if signal_code == "SI_KERNEL":  # a non-canonical pointer, for which the kernel reports address 0
        return "invalid-address"
    if fault_address is None:
        return None
    return "null-dereference" if 0 <= fault_address < _NULL_PAGES else "invalid-address"
