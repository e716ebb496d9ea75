"""What a run will do. The seed fixes it all; only the interleaving is left to the machine."""

import random
from dataclasses import dataclass

TENANT, TEAM = "chaos-tenant", "team"
CROWD = "crowd-tenant"
"""Its chats, of one turn each, are the overload and those of a new agent."""
PEOPLE = [f"person-{number}" for number in range(6)]
IN_TEAM = PEOPLE[:2]

_VERBS = {"talk": 8, "tool": 8, "quick": 4, "approval": 1, "fail": 1}
_KINDS = {"turn": 26, "rename": 22, "share": 20, "mark": 28, "stop": 2}


@dataclass(frozen=True)
class Size:
    workers: int
    chats: int
    commands_a_chat: int
    chats_at_once: int
    faults: tuple[str, ...]
    upsets: float
    """The share of commands straight after which a workflow is terminated or reset."""
    seconds: float
    """A run that takes longer fails."""


FULL = Size(
    3,
    200,
    25,
    50,
    ("kill",) * 5 + ("freeze", "temporal", "postgres", "provider") * 2 + ("deploy", "overload"),
    0.05,
    900,
)
SHORT = Size(2, 8, 12, 8, ("kill", "freeze", "temporal", "postgres"), 0.15, 240)


@dataclass(frozen=True)
class Step:
    kind: str
    """turn, approve, stop, rename, share, unshare or mark."""
    value: str
    """A turn's ID, a title's number, a grantee or a mark."""
    by_signal: bool
    verb: str = ""
    upset: tuple[str, str] | None = None
    """Terminated or reset, and the chat's workflow or its owner's list."""


@dataclass(frozen=True)
class Script:
    name: str
    owner: str
    agent: str
    steps: list[Step]

    def of_kind(self, *kinds: str) -> list[Step]:
        return [step for step in self.steps if step.kind in kinds]


def _weighted(dice: random.Random, weights: dict[str, int]) -> str:
    return dice.choices(list(weights), list(weights.values()))[0]


def _script(dice: random.Random, name: str, agent: str, size: Size) -> Script:
    script, shared = Script(name, dice.choice(PEOPLE), agent, []), set()

    def add(kind: str, value: str, verb: str = "") -> None:
        upset = dice.choice(("terminated", "reset")), dice.choice(("chat", "chat", "chat", "list"))
        script.steps.append(
            Step(kind, value, dice.random() < 0.5, verb, upset if dice.random() < size.upsets else None)
        )

    while len(script.steps) < size.commands_a_chat:
        kind, label = _weighted(dice, _KINDS) if script.steps else "turn", f"{name}-{len(script.steps)}"
        if kind == "turn":
            add("turn", label, verb := _weighted(dice, _VERBS) if script.steps else "tool")
            if verb == "approval":
                add("approve", label)
        elif kind == "stop" and len(script.of_kind("turn")) > 1:
            add("stop", script.of_kind("turn")[-1].value)
        elif kind == "share":
            # Each undoes the last for its grantee, so the audit log shows any that is lost, repeated or out of turn.
            grantee = dice.choice([TEAM, *[person for person in PEOPLE if person != script.owner][:2]])
            shared ^= {grantee}
            add("share" if grantee in shared else "unshare", grantee)
        elif kind == "mark":
            add("mark", dice.choice(("pin", "unpin", "archive", "unarchive", "unarchive", "read")))
        else:
            add("rename", label)
    return script


def scripts(seed: int, size: Size) -> list[Script]:
    dice = random.Random(seed)
    return [_script(dice, f"chat{n}", ("pydantic", "openai")[n % 2], size) for n in range(size.chats)]
