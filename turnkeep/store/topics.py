"""What a wake-up can be about."""

TEXT, STATE, ACCESS = "text", "state", "access"


def split(topic: str) -> tuple[str, str]:
    kind, _, name = topic.partition(":")
    return kind, name


def text_topic(chat_id: str) -> str:
    return f"{TEXT}:{chat_id}"


def state_topic(chat_id: str) -> str:
    return f"{STATE}:{chat_id}"


def access_topic(tenant_id: str) -> str:
    return f"{ACCESS}:{tenant_id}"


def outcome_topic(chat_id: str) -> str:
    return f"outcome:{chat_id}"


def list_topic(list_id: str) -> str:
    return f"list:{list_id}"


def requests_topic(tenant_id: str) -> str:
    return f"requests:{tenant_id}"
