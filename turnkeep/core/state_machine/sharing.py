"""A chat is shared or unshared."""

from turnkeep.core import access
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Share, Unshare, link_grantee
from turnkeep.core.refusals import NoContentPermission, NotFound, no_such_member, refuse
from turnkeep.core.state_machine.draft import Draft
from turnkeep.core.transitions import Audit, Lookups, SetMark, SetShare


def change_share(draft: Draft, command: Share | Unshare, context: AccessContext, found: Lookups) -> None:
    member, is_sharing = found.grantee, isinstance(command, Share)
    if context.caller.is_guest:  # before the name can shape a refusal
        context.require(access.SHARE if is_sharing else access.UNSHARE)
    if command.link:
        grantee_id, named = link_grantee(command.link), {"link": command.link.lower()}
    elif member:
        grantee_id, named = member.id, {str(member.kind): member.name}
    else:
        raise no_such_member("person" if command.person else "team", command.person or command.team or "")
    if is_sharing:
        lacking = NoContentPermission(f"{command.person} lacks the content permission. Ask an admin for it.")
        may_read = not (member and member.kind == "person" and not member.content)
        refuse(context.refusal(access.SHARE), None if may_read else lacking, draft.refusal_for_a_job())
    else:
        context.require(access.UNSHARE)
        if command.link and not found.is_shared:  # a mistyped link must not pass for revoked
            raise NotFound("This chat has no such link, so nothing was revoked. List its shares for the links' IDs.")
    is_renewed = is_sharing and found.is_shared and found.is_removed_from_list  # to that person it is new
    if (is_sharing != found.is_shared or is_renewed) and grantee_id != draft.chat.owner_id:
        draft.writes += [SetShare(grantee_id, False)] if is_renewed else []
        draft.writes.append(SetShare(grantee_id, is_sharing))
        draft.writes += [SetMark(member.id, None)] if member else []
        draft.writes.append(Audit(context, "conversation.shared" if is_sharing else "conversation.unshared", named))
