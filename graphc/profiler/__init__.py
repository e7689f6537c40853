"""Find where a script's time goes: in each kernel, under its layers' names, and in data and compiling."""

from graphc.profiler._annotations import Counter, Domain, Event, Frame, Marker, Task, scope
from graphc.profiler._control import (
    dump,
    dump_profile,
    dumps,
    pause,
    profiler_set_config,
    profiler_set_state,
    resume,
    set_config,
    set_state,
)

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Task",
    "dump",
    "dump_profile",
    "dumps",
    "pause",
    "profiler_set_config",
    "profiler_set_state",
    "resume",
    "scope",
    "set_config",
    "set_state",
]
