"""Orders the lab's work, all of which goes to the legacy default stream, with other streams'."""

from functools import cache
from typing import Any

from lab.gpu.devices import api, call, call_bound, device

OURS = 1
# No stream, and the default ones. The driver itself orders those with ours.
ORDERED = (None, 0, 1, 2)
ALL = -1  # every stream of the context, for when a library does not say which it uses
_UNTIMED = 2


@cache
def ours() -> Any:
    return api().CUstream(OURS)


@cache
def _has_context_events() -> bool:
    return bool(call_bound("cuDriverGetVersion") >= 12050)


def order(first: int, then: int) -> None:
    """Make later work on one stream wait for what another holds now."""
    if ALL in (first, then) and not _has_context_events():
        call("cuCtxSynchronize")
        return
    context = device().context
    event = call_bound("cuEventCreate", _UNTIMED)
    try:
        if first == ALL:
            call_bound("cuCtxRecordEvent", context, event)
        else:
            call_bound("cuEventRecord", event, first)
        if then == ALL:
            call_bound("cuCtxWaitEvent", context, event)
        else:
            call_bound("cuStreamWaitEvent", then, event, 0)
    finally:
        api().cuEventDestroy(event)
