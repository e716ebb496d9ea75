"""However a turn is interrupted, it does what was approved, once."""

import asyncio
import random
from collections import Counter

import pytest

from tests.agents.parity.errand import Errand, Plan, disturbances_for
from tests.agents.parity.kinds import BOTH_SDKS, SDKS, Kind
from tests.fake_provider import FakeProvider

SIDE_BY_SIDE = 4
# Two kinds get every disturbance at every step, and the others a sample. With `-m scale` all get all, on more plans.
QUICK = [(kind, seed, None if kind in BOTH_SDKS else 1) for seed, kind in enumerate(SDKS)]
SOAK = [pytest.param(kind, seed, None, marks=pytest.mark.scale) for seed in range(100, 104) for kind in SDKS]


def check(plan, errand, disturbances):
    assert errand.disturbances == {}, "a step was never reached"
    assert errand.ran_unapproved == []
    assert Counter(effect for effects in errand.effects.values() for effect in set(effects)) == plan.effects
    repeated = {effects[0] for effects in errand.effects.values() if len(effects) > 1}
    assert repeated <= errand.unfinished_at_a_crash
    assert errand.shown == Counter(plan.decisions)
    has_crashed = "crash" in disturbances.values()  # the expert's reply may be on its way when a neighbour crashes
    assert all(errand.replies_given[step] == 1 for step in (plan.own_requests if has_crashed else plan.model_steps))


@pytest.mark.slow
@pytest.mark.parametrize(("kind_name", "seed", "sample"), QUICK + SOAK)
async def test_a_turn_that_is_disturbed_at_any_step_does_what_it_does_undisturbed(kind_name, seed, sample, open_desk):
    chance, slots = random.Random(seed), asyncio.Semaphore(SIDE_BY_SIDE)
    # Alone, openai-agents refuses a call ID that it has seen in the run.
    plan = Plan.drawn(chance, repeats_call_ids=kind_name.startswith("pydantic") and seed % 2 == 0)

    async def answer_despite(disturbances):
        async with slots, FakeProvider() as provider, open_desk() as desk:
            errand = Errand(plan, Kind.named(kind_name, provider), desk, disturbances)
            try:
                answer = await errand.run()
                check(plan, errand, disturbances)
                assert not disturbances or answer == undisturbed
            except Exception as error:
                error.add_note(f"{plan}\ndisturbed by {disturbances}")
                raise
            return answer

    undisturbed = await answer_despite({})
    runs = list(disturbances_for(plan, chance))
    outcomes = await asyncio.gather(
        *map(answer_despite, chance.sample(runs, sample or len(runs))), return_exceptions=True
    )
    if failures := [outcome for outcome in outcomes if isinstance(outcome, Exception)]:
        raise ExceptionGroup(f"{len(failures)} of {len(outcomes)} runs went wrong", failures)
