"""Text that is safe to store, measured and cut in UTF-8 bytes."""

CUT_MARK = "\n[cut: the rest is left out]"


def clean(text: str) -> str:
    """Replace each lone surrogate with U+FFFD. Everything else, NUL too, stays."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def head(text: str, size: int) -> str:
    """The longest start of the text that fits in `size` bytes."""
    return text[:size].encode()[:size].decode(errors="ignore")


def cut(text: str, size: int) -> str:
    """The text if it fits in `size` bytes, else as much as fits together with a mark that says so."""
    if len(text) <= size and byte_size(text) <= size:
        return text
    return head(text, max(0, size - len(CUT_MARK))) + CUT_MARK
