"""A short chaos run, and then faults planted in what it left, to show that each check can fail."""

import asyncio
import time
from copy import deepcopy
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from sqlalchemy import delete, update

from chaos import checks, evidence, plan, witness
from chaos.load import list_id
from chaos.run import storm
from turnkeep import Chats
from turnkeep.core import wire
from turnkeep.core.listing import Change, RowBatch
from turnkeep.store import tables
from turnkeep.store.content import seal

LEAK = witness.MARKER * 2
"""Twice, since the end of a page in a server's file may split one."""


@pytest.fixture(scope="module")
async def run(cluster):
    await asyncio.gather(*(cluster.start_worker() for _ in range(plan.SHORT.workers)))
    async with Chats.connect(cluster.settings) as chats:
        scripts, ledger = await storm(cluster, chats, 1, plan.SHORT)
        clean = await evidence.gather(cluster, chats, scripts, ledger)
        await plant_faults(cluster, chats, clean, ledger := deepcopy(ledger))
        planted = await evidence.gather(cluster, chats, scripts, ledger, settle_seconds=0)
        yield SimpleNamespace(clean=clean, planted=planted)


async def plant_faults(cluster, chats, found, ledger):
    store, temporal = chats.backend.store, chats.backend.temporal
    first, second, third, fourth = found.stories[:4]

    def rewrite(tx, turn, answer):
        sealed = seal(tx.key(turn.chat_id), tables.turns.c.answer, answer, number=turn.number)
        tx.run(update(tables.turns).where(tables.turns.c.id == turn.id).values(answer=sealed))

    def in_the_store(tx):
        tx.run(delete(tables.commands).where(tables.commands.c.id == found.ledger.accepted[0][1]))
        rewrite(tx, first.page.turns[0], first.page.turns[0].answer.replace("nothing", "a-later-turn"))
        rewrite(tx, second.page.turns[0], second.page.turns[0].answer + " and more")
        tx.run(update(tables.turns).where(tables.turns.c.id == third.page.turns[0].id).values(ended_at=None))
        tx.insert(tables.meters, holder_id="leak", kind=LEAK, since=0, amount=0)

    await store.write(in_the_store)
    tool_run = next(deed for deed in found.deeds if deed.kind == "seen")
    witness.append(cluster.witness, replace(tool_run, kind="tool", attempt_began=time.time()))
    witness.append(cluster.witness, replace(tool_run, kind="refund"))
    witness.append(cluster.witness, replace(tool_run, kind="refund", turn="planted"))
    ledger.approved["planted"], ledger.crowd["planted"] = ("another order", 0), "failed"

    owner = chats.tenant(plan.TENANT).as_person(fourth.script.owner)
    its_list = temporal.get_workflow_handle(wire.list_workflow(await list_id(chats, owner)))
    # A signal's name is not sealed. It goes first: rows may start a new run, which a search would find only later.
    await its_list.signal(LEAK)
    await its_list.signal(wire.ROWS_SIGNAL, RowBatch([Change((False, 0, fourth.page.id, 10**6), None)]))
    (cluster.folder / "worker-0.log").write_text(witness.MARKER)


@pytest.mark.slow
def test_nothing_is_lost_or_repeated_under_faults(run):
    assert {name: found for name, found in checks.breaches(run.clean).items() if found} == {}


def test_the_run_inflicts_every_kind_of_fault(run):
    upsets = {f"{what} workflows {how}" for what in ("chat", "list") for how in ("terminated", "reset")}
    crashes = {"workers killed", "workers frozen", "Temporal crashes", "PostgreSQL crashes"}
    assert set(run.clean.ledger.counts) >= upsets | crashes | {"signals", "updates"}


@pytest.mark.parametrize(
    ("check", "sentence"),
    [
        (checks.commands_applied_once, "was accepted, but its outcome is None"),
        (checks.turns_in_order, "chat0-0 was not given the turn before it"),
        (checks.no_journaled_tool_call_repeated, "ran its tool again"),
        (checks.only_what_was_approved_ran, "with no approval"),
        (checks.only_what_was_approved_ran, "planted ran its tool with other arguments"),
        (checks.the_crowd_answered, "planted is failed"),
        (checks.streams_equal_answers, "chat1-0 differs from its stored answer"),
        (checks.lists_equal_the_store, "is wrong"),
        (checks.no_plain_text, "plain text in Temporal's histories"),
        (checks.no_plain_text, "plain text in Temporal's files"),
        (checks.no_plain_text, "plain text in the database's rows"),
        (checks.no_plain_text, "plain text in PostgreSQL's write-ahead log"),
        (checks.no_plain_text, "plain text in the workers' logs"),
        (checks.nothing_left_running, "1 turns that have not ended"),
    ],
)
def test_the_checker_finds_a_planted_fault(run, check, sentence):
    assert sentence in "\n".join(check(run.planted))


def test_the_full_run_is_large_and_fixed_by_its_seed():
    scripts = plan.scripts(7, plan.FULL)
    assert scripts == plan.scripts(7, plan.FULL) != plan.scripts(8, plan.FULL)
    assert len(scripts) == 200
    assert sum(len(script.steps) for script in scripts) >= 5000
