"""Traces a program from inside: its own ranges and counters beside ROCm's calls and GPU work.

Under `rocsys-perfetto run`, the events join that trace. Otherwise they do nothing until `start`.
"""

from . import _library  # noqa: F401 (it loads what `_native` calls)
from ._native import (
    Counter,
    Range,
    flow,
    flow_end,
    is_recording,
    mark,
    pause,
    pop,
    push,
    range,
    resume,
)
from ._traces import BadSetting, Error, Failed, WrongState, snapshot, start, stop

__all__ = [
    "BadSetting",
    "Counter",
    "Error",
    "Failed",
    "Range",
    "WrongState",
    "flow",
    "flow_end",
    "is_recording",
    "mark",
    "pause",
    "pop",
    "push",
    "range",
    "resume",
    "snapshot",
    "start",
    "stop",
]
