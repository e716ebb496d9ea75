"""A worker's agents, with how each is to be run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, get_args

from msgspec.structs import replace

from turnkeep.agents.adapt import adapt
from turnkeep.agents.inputs import Deps
from turnkeep.agents.protocol import Adapter
from turnkeep.agents.run import Rules
from turnkeep.agents.state import StateType
from turnkeep.core import limits
from turnkeep.core.access import ROLES
from turnkeep.core.catalog import TEAM_PREFIX, Entry, why_unfit
from turnkeep.core.journal import Decider
from turnkeep.core.refusals import Misconfigured, Refused
from turnkeep.core.usage import Budget
from turnkeep.core.window import History


@dataclass(frozen=True)
class Registered:
    entry: Entry
    adapter: Adapter
    history: History
    rules: Rules
    state_type: StateType | None


def register(
    agent: Any,
    others: Collection[Registered],
    *,
    name: str | None,
    description: str,
    history: History,
    continue_from: Sequence[str],
    router: bool,
    input_schema: Mapping[str, Any] | None,
    flow: bool,
    deps: Deps | None,
    budget: Budget | None,
    time_limit: timedelta,
    state: type | None,
    stream: bool | None,
    max_requests: int,
    retry_for: timedelta,
    wait_limit: timedelta | None,
    decided_by: Decider | Mapping[str, Decider],
    allow: Sequence[str] | None,
    show_tools: Sequence[str],
    show_state: bool,
) -> Registered:
    adapter = adapt(agent, deps=deps)
    try:
        name = limits.name("agent's name", name or adapter.name or "")
    except Refused as bad:
        raise Misconfigured(f"{bad} Use app.add(agent, name=...).") from None
    if any(other.entry.name.casefold() == name.casefold() for other in others):
        raise Misconfigured(f"Two agents are named {name!r}. Use app.add(agent, name=...) to tell them apart.")
    if router and any(other.entry.router for other in others):
        raise Misconfigured("Only one agent can be the router.")
    if not timedelta(0) < time_limit <= timedelta(days=1):
        raise Misconfigured("time_limit= must be above zero and at most a day.")
    if not isinstance(retry_for, timedelta) or not timedelta(0) <= retry_for <= timedelta(days=1):
        raise Misconfigured("retry_for= takes a timedelta from zero to a day.")
    if wait_limit is not None and not (
        isinstance(wait_limit, timedelta) and timedelta(0) < wait_limit <= timedelta(3650)
    ):
        raise Misconfigured("wait_limit= takes a timedelta above zero and of at most ten years, or None.")
    if not isinstance(stream, bool | None):
        raise Misconfigured("stream= takes True, False or None.")
    if type(max_requests) is not int or max_requests < 1:
        raise Misconfigured("max_requests= takes a whole number, 1 or more.")
    rules = Rules(
        budget=budget,
        decided_by=_checked_deciders(decided_by),
        stream=stream,
        max_requests=max_requests,
        retry_seconds=retry_for.total_seconds(),
        time_limit=time_limit.total_seconds(),
        wait_limit=wait_limit.total_seconds() if wait_limit else None,
    )
    if adapter.kind == "harness":
        history = replace(history, transcript=True)
    elif adapter.kind == "remote":
        history = replace(history, tools=False)
    why_not = why_unfit(_checked_schema(name, input_schema), flow=flow)
    entry = Entry(
        name=name,
        kind=adapter.kind,
        description=description,
        conversation_input=None if why_not else "text" if input_schema is None else "object",
        why_not=why_not,
        input_schema=None if input_schema is None else dict(input_schema),
        flow=flow,
        allow=None if allow is None else tuple(map(_role_or_team, _names("allow", allow))),
        show_tools=_names("show_tools", show_tools),
        show_state=show_state is True,
        router=router,
        takes_files=adapter.kind != "harness",
        continue_from=(continue_from,) if isinstance(continue_from, str) else tuple(continue_from),
    )
    return Registered(entry, adapter, history, rules, None if state is None else StateType(state, name))


def _names(option: str, given: Sequence[str]) -> tuple[str, ...]:
    try:
        return tuple(limits.name("name", each) for each in ((given,) if isinstance(given, str) else given))
    except (Refused, TypeError):
        raise Misconfigured(f"{option}= takes a list of names, as text.") from None


def _role_or_team(name: str) -> str:
    if name.lower() in ROLES:
        return name.lower()
    if name.lower().startswith(TEAM_PREFIX) and (team := name[len(TEAM_PREFIX) :].strip()):
        return TEAM_PREFIX + team
    raise Misconfigured(f"allow= takes roles ({', '.join(ROLES)}) and teams, as team:NAME. {name!r} is neither.")


def _checked_deciders(given: Decider | Mapping[str, Decider]) -> Decider | Mapping[str, Decider]:
    by_tool = given if isinstance(given, Mapping) else {"": given}
    if not all(isinstance(tool, str) and whom in get_args(Decider) for tool, whom in by_tool.items()):
        raise Misconfigured('decided_by= takes "operators" or "sender", or a dict from tools\' names to one of those.')
    return dict(given) if isinstance(given, Mapping) else given


def _checked_schema(name: str, schema: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    if schema is not None:
        from jsonschema import Draft202012Validator, SchemaError
        from jsonschema.validators import validator_for

        try:
            validator_for(schema, Draft202012Validator).check_schema(dict(schema))
        except SchemaError as error:
            raise Misconfigured(f"The input schema of {name} is not a JSON Schema: {error.message}") from None
    return schema
