"""Says what a run is doing, in facts alone: which model request, which tool, which retry."""

import re

from turnkeep.agents.journal import started
from turnkeep.agents.run import Run, Scope

_SHOWN_STEPS, _NAME_LENGTH = 5, 64


def describe_steps(run: Run) -> str:
    steps = sorted(_describe(run, scope) for scope in run.in_flight if not scope.parked)
    more = [f"and {len(steps) - _SHOWN_STEPS} more"] if len(steps) > _SHOWN_STEPS else []
    return "; ".join(steps[:_SHOWN_STEPS] + more) or "the agent's own code"


def _describe(run: Run, scope: Scope) -> str:
    journal = run.journal
    if scope.is_tool:
        start = started(journal, scope.key)
        return f"tool {start.tool[:_NAME_LENGTH]}" if start else "a tool"
    if not (reply := re.search(r"/reply-(\d+)$", scope.key)):
        return "the agent's own code"
    retries = sum(key.startswith(f"{scope.key}/pause-") for key in journal.children(scope.key))
    whose = " of a nested agent" if scope.outer and scope.outer.is_tool else ""
    return f"model request {int(reply[1]) + 1}{whose}" + (f", retry {retries}" if retries else "")
