"""A caller, their tenant and one chat, as they were loaded for one call."""

from msgspec import Struct
from msgspec.structs import replace

from turnkeep.core import access, guests
from turnkeep.core.access import Caller, Relation, Rule
from turnkeep.core.commands import Actor, SomeCommand
from turnkeep.core.records import ChatRow, TenantRow
from turnkeep.core.refusals import Refused, no_such_chat, refuse
from turnkeep.core.retention import Retention


class AccessContext(Struct, frozen=True):
    actor: Actor
    tenant: TenantRow
    caller: Caller
    found: ChatRow | None = None
    """The chat in any status, if it is this tenant's. For a guest, only if it is theirs or shared with them."""
    relation: Relation = access.UNRELATED
    retention: Retention = Retention()
    thread: str | None = None
    """The outside thread in which the caller speaks, in the form of `ChatRow.opening`."""

    @property
    def is_live(self) -> bool:
        return self.found is not None and self.retention.is_live(self.found)

    @property
    def takes_commands(self) -> bool:
        """The chat is live, or is reserved for its first turn."""
        return self.is_live or (self.found is not None and self.found.status == "reserved")

    @property
    def chat(self) -> ChatRow:
        """Raises `NotFound` unless the chat is live."""
        if self.found is None or not self.is_live:
            raise no_such_chat()
        return self.found

    def ready_to_seal(self, command: SomeCommand) -> SomeCommand:
        """Vet a guest's command, and bind any to its member: a signal may wait until someone else has their name."""
        command = guests.vetted(self.caller, command)
        if self.actor.kind == "operator" or self.actor.outside_user:
            return command
        return replace(command, actor=replace(self.actor, member_id=self.caller.id))

    def refusal(self, rule: Rule, reason: str | None = None) -> Refused | None:
        if rule is access.DELETE:
            return self._refusal_to_delete()
        everyone = self.tenant.reason_readers == "everyone"
        return access.refusal(rule, self.caller, self.relation, reason=reason, anyone_may_give_reason=everyone)

    def _refusal_to_delete(self) -> Refused | None:
        if access.refusal(access.ADMINISTER, self.caller, self.relation) is None:
            return None
        as_owner = access.refusal(access.DELETE, self.caller, self.relation)
        return as_owner or access.refusal_to_delete(self.caller, self.tenant.deleters)

    def require(self, rule: Rule, reason: str | None = None) -> "AccessContext":
        refuse(self.refusal(rule, reason))
        return self

    def require_in_chat(self, rule: Rule, reason: str | None = None) -> "AccessContext":
        if not self.is_live:
            raise no_such_chat()
        return self.require(rule, reason)
