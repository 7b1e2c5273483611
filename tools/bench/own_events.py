"""What the rows that time a program's own events share."""

# The tracer's count leaves out a counter's values, so any count will do for those.
ANY_COUNT = -1


def events_per_call(event: str) -> int:
    return ANY_COUNT if event == "counter" else 1
