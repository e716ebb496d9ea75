"""How both databases' connections are pooled."""

from typing import Any

CONNECTIONS = 8
# In autocommit a read needs no transaction. A write begins one with its connection's `info["begin"]`.
ENGINE_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "hide_parameters": True,
    "pool_size": CONNECTIONS + 3,
}
