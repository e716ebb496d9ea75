"""The ledger: each erasure, hold, release and removal, as facts. The database and Temporal both keep it.

Entries are stored data: add fields only, with defaults.
"""

from typing import Literal

from msgspec import Struct

Kind = Literal["erasure", "hold", "release", "removal"]
"""A removal is of a member or a token."""


class Entry(Struct, frozen=True):
    id: str
    """An erasure's is that of its receipt."""
    tenant_id: str
    at: int
    """Orders a tenant's entries."""
    kind: Kind
    scope: str
    targets: tuple[str, ...]
    """IDs, never names. The scope says of what."""
