"""`python -m chaos --seed N`. It exits with 1 if a check fails or a recovery is too slow."""

import argparse
import asyncio
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import uvloop
from temporalio.runtime import Runtime, TelemetryConfig

from chaos import checks, evidence, plan, recovery
from chaos.cluster import running_cluster
from chaos.run import storm
from turnkeep import Chats

_AFTERMATH_SECONDS = 300


def _verdict(what: str, problems: list[str]) -> bool:
    print("FAIL" if problems else "ok  ", what, *(f"\n       {problem}" for problem in problems[:10]), flush=True)
    return not problems


def _describe(found: evidence.Evidence) -> None:
    runs = Counter(deed.turn for deed in found.deeds if deed.kind == "tool")
    streams = found.ledger.streams.values()
    counts = {
        "chats": len(found.stories),
        "turns": len(streams),
        **dict(sorted(found.ledger.counts.items())),
        "streams rewound": sum(any(event.type == "rewind" for event in events) for events in streams),
        "approved": len(found.ledger.approved),
        "denied": len(found.ledger.denied),
        "turns of the crowd": len(found.ledger.crowd),
        "requests failed by the provider": sum(deed.kind == "outage" for deed in found.deeds),
        "turns delayed": sum(any(event.type == "delayed" for event in events) for events in streams),
        "tool calls": len(runs),
        "run again after being in flight": runs.total() - len(runs),
    }
    print(", ".join(f"{count} {what}" for what, count in counts.items()))


async def main(seed: int, size: plan.Size, folder: Path) -> bool:
    began = time.monotonic()
    async with running_cluster(folder, size.workers) as cluster, Chats.connect(cluster.settings) as chats:
        scripts, ledger = await storm(cluster, chats, seed, size)
        async with asyncio.timeout(_AFTERMATH_SECONDS):
            _describe(found := await evidence.gather(cluster, chats, scripts, ledger))
            passed = [_verdict(name.replace("_", " "), problems) for name, problems in checks.breaches(found).items()]
            times = await recovery.measure(cluster, chats)
    for what, seconds, target in (
        ("idle chats answered", times.idle, recovery.IDLE_TARGET),
        ("running turns resumed", times.running, recovery.RUNNING_TARGET),
    ):
        line = f"{what} {min(seconds):.1f} to {max(seconds):.1f} s after their worker was killed"
        passed.append(_verdict(line, [f"the target is {target} s"] if max(seconds) > target else []))
    print(f"Seed {seed} took {time.monotonic() - began:.0f} s, at a load average of {os.getloadavg()[1]:.1f}.")
    return all(passed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--chats", type=int, default=plan.FULL.chats, help="fewer chats meet the same faults")
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="turnkeep-chaos-"))
    print(f"Seed {options.seed}. The logs are in {folder}, and stay there if the run fails.", flush=True)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))  # it warns of every outage
    if not uvloop.run(main(options.seed, replace(plan.FULL, chats=options.chats), folder)):
        sys.exit(1)
    shutil.rmtree(folder)
