"""What a tenant's retention periods and legal holds leave of a chat. It is worked out once, when the chat is loaded."""

from msgspec import Struct

from turnkeep.core.records import ChatRow, Content, TenantRow


class Retention(Struct, frozen=True):
    """The default keeps everything."""

    oldest: int = 0
    """A turn sent before this time has expired, with all that came of it."""
    oldest_log: int = 0
    """The same for the tool log."""

    @classmethod
    def of(cls, tenant: TenantRow, now: int, *, held: bool = False) -> "Retention":
        periods = tenant.retention, tenant.log_retention or tenant.retention
        return cls(*(0 if held or period is None else now - period for period in periods))

    def keeps(self, at: int) -> bool:
        return at >= self.oldest

    def keeps_tools(self, turn_at: int) -> bool:
        """A turn's tool calls go with the tool log, wherever they are stored."""
        return turn_at >= self.oldest_log

    def keeps_log_of(self, chat: ChatRow) -> bool:
        return chat.last_turn_at >= self.oldest_log

    @property
    def log_outlives_turns(self) -> bool:
        return self.oldest_log < self.oldest

    @property
    def turns_outlive_log(self) -> bool:
        return self.oldest < self.oldest_log

    def without_outliving_log(self) -> "Retention":
        return Retention(self.oldest, max(self.oldest, self.oldest_log))

    def is_live(self, chat: ChatRow) -> bool:
        """A chat goes with its last turn, whether or not a sweep has seen to that."""
        return chat.status == "live" and self.keeps(chat.last_turn_at)

    def title(self, chat: ChatRow) -> Content | None:
        return chat.title if self.keeps(chat.title_at) else None

    def preview(self, chat: ChatRow) -> Content | None:
        return chat.preview if self.keeps(chat.preview_at) else None
