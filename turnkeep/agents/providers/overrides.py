"""Respects a user's subclass of a model."""


def changes_only_whole_replies(model: object, whole: str, streamed: str) -> bool:
    """Alone, the agent calls the method `whole`. To call `streamed` instead would pass by a subclass's override."""
    for kind in type(model).__mro__:
        if streamed in vars(kind) or whole in vars(kind):
            return streamed not in vars(kind)
    return False
