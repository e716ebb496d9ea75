"""Python's garbage collector, set for a process that does nothing but serve."""

import gc


def ease_collector() -> None:
    """Call it once the process has started up."""
    gc.freeze()  # the SDKs' many objects last for ever
    gc.set_threshold(50_000)  # at the default, a turn's objects are walked again and again while it runs
