"""Which providers are told to keep no copy of an exchange."""

from urllib.parse import urlsplit

_STORING_HOSTS = (".openai.com", ".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")


def may_store(url: object) -> bool:
    """Whether a Chat Completions server is OpenAI's or Azure's. Many others answer 400 to the field `store`."""
    return (urlsplit(str(url)).hostname or "").endswith(_STORING_HOSTS)
