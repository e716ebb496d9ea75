"""Who may do what. Every command and every path that returns content asks `refusal`."""

from typing import Literal, get_args

from msgspec import Struct

from turnkeep.core.refusals import (
    Forbidden,
    NoContentPermission,
    NotAPerson,
    NotFound,
    ReasonRequired,
    Refused,
    no_such_chat,
)

Role = Literal["guest", "reader", "member", "operator", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
Deleters = Literal["admins", "guests", "everyone"]
"""Which owners may delete, beside admins."""
OPERATOR_ID = "operator"
"""That of whoever holds the root key and acts for nobody."""
GUEST_KEY_SEPARATOR = "\t"
"""No ID can hold it."""


class Caller(Struct, frozen=True):
    id: str
    name: str
    is_person: bool
    role: Role
    content: bool
    unmapped: bool = False
    """An outside identity that is mapped to nobody, acting as its binding's service."""
    teams: frozenset[str] = frozenset()
    """Their names. They are loaded only if an agent's `allow` names a team."""

    @property
    def is_guest(self) -> bool:
        return self.role == "guest"

    def own_key(self, chosen_id: str) -> str:
        """What a turn's ID or a thread's is unique as. Staff share one set of IDs, and each guest has their own."""
        return f"{chosen_id}{GUEST_KEY_SEPARATOR}{self.id}" if self.is_guest else chosen_id

    def is_at_least(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def sees_exceptions(self) -> bool:
        """Whether a chat that they may read shows them an exception's own text, which may hold secrets."""
        return self.is_at_least("operator") and not self.unmapped


class Relation(Struct, frozen=True):
    """How a caller relates to one chat."""

    owner: bool = False
    shared: bool = False
    ownerless: bool = False
    link: bool = False
    in_thread: bool = False
    """The chat is, or will be, that of the outside thread in which the caller speaks."""
    sent_turn: bool = False

    @property
    def is_open(self) -> bool:
        return self.owner or self.shared or self.ownerless


UNRELATED = Relation()


class Rule(Struct, frozen=True):
    doing: str
    role: Role = "reader"
    content: bool = False
    person: bool = False
    chat: Literal["any", "readable", "open", "listed", "own"] = "any"
    unmapped: bool = False
    guest: bool = False
    """A guest may, whatever `role` says. To them, all else does not exist."""


FACTS = Rule("see a chat's facts", unmapped=True, guest=True)
START = Rule("start a chat", "member", unmapped=True, guest=True)
UPLOAD = Rule("upload a file", "member", unmapped=True, guest=True)
IMPORT = Rule("import a chat", "member", content=True)
READ = Rule("read a chat", content=True, chat="readable", unmapped=True, guest=True)
CONTINUE = Rule("continue a chat", "member", content=True, chat="open", unmapped=True, guest=True)
FORK = Rule("fork a chat", "member", content=True, chat="open", guest=True)
STOP = Rule("stop a turn", "member", content=True, chat="open", unmapped=True, guest=True)
SHARE = Rule("share a chat", content=True, person=True, chat="own")
UNSHARE = Rule("unshare a chat or list its shares", person=True, chat="own")
RATE = Rule("rate a turn", content=True, chat="open", guest=True)
SEE_RATINGS = Rule("see other people's ratings", "operator")
DELETE = Rule("delete a chat or a turn", person=True, chat="own", guest=True)
RENAME = Rule("rename a chat", content=True, person=True, chat="own", guest=True)
MARK = Rule("mark a chat", content=True, person=True, chat="listed", guest=True)
SEE_READS = Rule("see who read a chat", content=True, person=True, chat="own")
SEARCH = Rule("search chats", content=True, person=True, guest=True)
LIST = Rule("list chats", person=True, guest=True)
BROWSE = Rule("see the tenant's agents and requests", guest=True)
SEE_TENANT = Rule("see the tenant's settings, people and teams")
USE_CODEC = Rule("use the codec server")
DECIDE_OWN = Rule("decide a request", "member", content=True, chat="open", unmapped=True, guest=True)
DECIDE = Rule("decide a request", "operator", content=True)
GRANT = Rule("grant budget or send an event", "operator")
ADMINISTER = Rule("administer a tenant", "admin")
EXPORT_SUBJECT = Rule("export a data subject", "admin", content=True)


def refusal(
    rule: Rule,
    caller: Caller,
    relation: Relation = UNRELATED,
    *,
    reason: str | None = None,
    anyone_may_give_reason: bool = False,
) -> Refused | None:
    """Why the caller may not do this now, or None if they may."""
    if caller.is_guest and not rule.guest:
        return NotFound(f"A guest has no way to {rule.doing}.")
    if caller.is_guest and rule.chat != "any" and not (relation.owner or relation.shared):
        return no_such_chat()
    if rule.person and not caller.is_person:
        return NotAPerson(f"Only a person can {rule.doing}: a service owns no chats. Act as a person.")
    is_about_their_own = rule in (STOP, MARK) and (relation.owner or (relation.ownerless and relation.sent_turn))
    if rule.content and not caller.content and not is_about_their_own:
        return NoContentPermission(f"It takes the content permission to {rule.doing}. Ask an admin for it.")
    if not (caller.is_guest or caller.is_at_least(rule.role)):
        return Forbidden(f"It takes the role {rule.role} to {rule.doing}, and yours is {caller.role}. Ask an admin.")
    if caller.unmapped and not (rule.unmapped and relation.in_thread and (relation.is_open or rule.chat == "any")):
        is_private = rule.unmapped and relation.in_thread
        why = "This thread is a person's private chat" if is_private else "It can only chat in its own thread"
        return Forbidden(f"This identity is unmapped. {why}. Ask an admin to map it to a person.")
    # A fork keeps its source's data subject, so erasing the guest would miss their fork of another's chat.
    if (rule.chat == "own" or (rule is FORK and caller.is_guest)) and not relation.owner:
        return Forbidden(f"Only its owner can {rule.doing}.")
    if rule.chat == "listed" and relation.ownerless:
        return Forbidden("This chat has no owner and is on no list, so it has no marks.")
    if (
        rule.chat == "readable"
        and needs_reason(relation)
        and (anyone_may_give_reason or caller.is_at_least("operator"))
    ):
        return None if reason else ReasonRequired("This chat is private. To read it, give a reason: it is recorded.")
    if rule.chat in ("readable", "open", "listed") and not (
        relation.is_open or (relation.link and rule.chat == "readable")
    ):
        return Forbidden("This chat is not shared with you. Ask its owner to share it.")
    return None


def refusal_to_delete(caller: Caller, deleters: Deleters) -> Refused | None:
    """For an owner who is no admin."""
    if deleters == "everyone" or (deleters == "guests" and caller.is_guest):
        return None
    if caller.is_guest:
        return guest_cannot_delete()
    return Forbidden("This tenant keeps deleting to its admins. Ask one, or remove the chat from your list.")


def guest_cannot_delete() -> Forbidden:
    """It gives no cause, since that may be a legal hold about the guest."""
    return Forbidden("You cannot delete this yourself. Ask the staff, or remove the chat from your list.")


def needs_reason(relation: Relation) -> bool:
    return not (relation.is_open or relation.link)
