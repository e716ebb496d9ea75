"""What `turnkeep serve` serves: thin shells over the client. It needs the `http` extra."""

from turnkeep.http.app import create_app

__all__ = ["create_app"]
