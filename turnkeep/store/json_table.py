"""Many keys as one parameter, so that a statement has one form for any number of them."""

from sqlalchemy import TableValuedAlias, Text, bindparam, cast, func
from sqlalchemy.dialects.postgresql import JSON


def entries(dialect: str) -> TableValuedAlias:
    """The parameter `entries`, a JSON object, as a table."""
    given = bindparam("entries", type_=Text())
    each = func.json_each(given) if dialect == "sqlite" else func.json_each_text(cast(given, JSON))
    return each.table_valued("key", "value")
