"""A message's content, which OpenAI and Anthropic both take as a string or as a list of parts."""


def text_in(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def pictures_in(content):
    for part in () if isinstance(content, str) else content or ():
        if url := part.get("image_url"):
            yield "image", (url if isinstance(url, str) else url["url"]).rpartition(",")[2]
        elif part.get("type") == "image":
            yield "image", part["source"]["data"]


def said_by(role, content):
    pictures = list(pictures_in(content))
    if text_in(content) or not pictures or role == "tool":
        yield role.replace("developer", "system"), text_in(content)
    yield from pictures
