"""Python's garbage collector, set for a process that does nothing but serve."""

import gc


def ease_collector() -> None:
    """Call it once the process has started up."""
    gc.freeze()  # the SDKs' many objects last for ever
    # By default a running turn is walked again and again. Full passes stay as frequent, to free evicted workflows.
    gc.set_threshold(20_000, 1, 1)
