"""The agent that a handoff chose answers the next turn too, as with `Runner.run(result.last_agent, ...)`."""

from collections import deque
from typing import Any

from agents import Agent

from turnkeep.agents.openai_agents import internals
from turnkeep.core.memory import Specialist


def _routes(first: Agent[Any]) -> dict[tuple[int, ...], Agent[Any]]:
    """The shortest way to each agent that handoffs lead to."""
    routes: dict[tuple[int, ...], Agent[Any]] = {(): first}
    queue = deque(routes)
    while queue:
        route = queue.popleft()
        for place, handoff in enumerate(routes[route].handoffs):
            target = handoff if isinstance(handoff, Agent) else internals.target_of(handoff)
            if target and not any(target is known for known in routes.values()):
                routes[*route, place] = target
                queue.append((*route, place))
    return routes


def specialist_of(first: Agent[Any], last: Agent[Any], registered_as: str) -> Specialist | None:
    route = next((route for route, agent in _routes(first).items() if agent is last), None)
    return Specialist(registered_as, last.name, route) if route else None


def answering(first: Agent[Any], specialist: Specialist | None, registered_as: str) -> Agent[Any]:
    """If a deploy has taken the specialist away, the first agent answers."""
    if specialist is None or specialist.agent != registered_as:
        return first
    routes = _routes(first)
    in_place = routes.get(specialist.route, first)
    named = (agent for agent in (in_place, *routes.values()) if agent.name == specialist.name)
    return next(named, in_place)
