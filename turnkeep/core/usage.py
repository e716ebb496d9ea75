"""What a turn spent, and how much it may."""

from decimal import Decimal

from msgspec import Struct


class Usage(Struct, frozen=True):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = Decimal(0)
    """US dollars, or None when a model has no known price."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class Budget(Struct, frozen=True, kw_only=True):
    """A limit for one turn. On reaching it, the turn waits for an operator to grant more."""

    tokens: int | None = None
    cost: Decimal | float | None = None

    def is_reached(self, usage: Usage) -> bool:
        if self.tokens is not None and usage.tokens >= self.tokens:
            return True
        return self.cost is not None and usage.cost is not None and usage.cost >= Decimal(str(self.cost))

    def raised_by(self, tokens: int | None, cost: Decimal | float | None) -> "Budget":
        return Budget(
            tokens=None if self.tokens is None else self.tokens + (tokens or 0),
            cost=None if self.cost is None else Decimal(str(self.cost)) + Decimal(str(cost or 0)),
        )


class Amount(Struct, frozen=True):
    """Of tokens and US dollars. None is for a measure that the budget does not limit."""

    tokens: int | None
    cost: Decimal | None

    @classmethod
    def of(cls, budget: Budget) -> "Amount":
        return cls(budget.tokens, None if budget.cost is None else Decimal(str(budget.cost)))


class BudgetReached(Struct, frozen=True):
    spent: Amount
    limit: Amount
    """With the grants so far."""
    grant: Amount
    """What a grant adds by default."""

    @classmethod
    def of(cls, usage: Usage, limit: Budget, grant: Budget) -> "BudgetReached":
        spent = Amount(None if limit.tokens is None else usage.tokens, None if limit.cost is None else usage.cost)
        return cls(spent, Amount.of(limit), Amount.of(grant))
