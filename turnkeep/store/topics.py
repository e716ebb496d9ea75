"""What a wake-up can be about."""

TEXT, STATE, ACCESS, TOKEN = "text", "state", "access", "token"
LIST, REQUESTS, OWN_REQUESTS, READS, AGENTS = "list", "requests", "own-requests", "reads", "agents"


def split(topic: str) -> tuple[str, str]:
    kind, _, name = topic.partition(":")
    return kind, name


def text_topic(chat_id: str) -> str:
    return f"{TEXT}:{chat_id}"


def state_topic(chat_id: str) -> str:
    return f"{STATE}:{chat_id}"


def access_topic(tenant_id: str) -> str:
    return f"{ACCESS}:{tenant_id}"


def token_topic(token_id: str) -> str:
    return f"{TOKEN}:{token_id}"


def outcome_topic(chat_id: str) -> str:
    return f"outcome:{chat_id}"


def list_topic(list_id: str) -> str:
    return f"{LIST}:{list_id}"


def requests_topic(tenant_id: str) -> str:
    return f"{REQUESTS}:{tenant_id}"


def own_requests_topic(member_id: str) -> str:
    """The requests that are put to a member, as their turn's sender."""
    return f"{OWN_REQUESTS}:{member_id}"


def reads_topic(chat_id: str) -> str:
    """The reads of a chat that its owner is told of."""
    return f"{READS}:{chat_id}"


def agents_topic(task_queue: str) -> str:
    return f"{AGENTS}:{task_queue}"
