"""What the CLI and an export say about an answer that is not whole."""

from turnkeep.core.endings import Finish

CUT_SHORT: dict[Finish | None, str] = {
    "length": "Cut short: the model reached its length limit.",
    "content_filter": "Cut short by the provider's content filter.",
}
