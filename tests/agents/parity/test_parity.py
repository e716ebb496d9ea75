"""An agent does under turnkeep what it does alone."""

import pytest

from tests.agents.parity.stories import STORIES
from tests.agents.parity.story import play_alone, play_under_turnkeep


@pytest.mark.parametrize(
    ("write_story", "kind"), STORIES, indirect=["kind"], ids=lambda value: getattr(value, "__name__", value)
)
async def test_an_agent_that(write_story, kind, desk):
    story, played_alone = await play_alone(write_story, kind)
    for exchange, alone in zip(story.exchanges, played_alone, strict=True):
        assert (alone.output, alone.effects) == (exchange.output, list(exchange.effects))
        assert (alone.asked, len(alone.requests)) == (sorted(exchange.approvals), len(exchange.replies))
        assert bool(alone.error) == bool(exchange.fails)

    played_kept = await play_under_turnkeep(write_story, kind, desk)

    for exchange, alone, kept in zip(story.exchanges, played_alone, played_kept, strict=True):
        assert (kept.output, kept.effects, kept.asked) == (alone.output, alone.effects, alone.asked)
        assert kept.error == (exchange.fails[1] if exchange.fails else None)
        assert "\n".join(kept.requests) == "\n".join(alone.requests)
