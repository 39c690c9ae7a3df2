"""The client of Weir: rate limits and bounded counters on Redis and Valkey."""

from .addresses import address_key
from .arguments import REST, Cost
from .client import AsyncWeir, Weir
from .decision import Decision, Rule
from .errors import (
    CommandError,
    Denied,
    HoldLost,
    ModuleMissing,
    NotReplicated,
    Overloaded,
    Refused,
    Unavailable,
    WeirError,
)
from .holds import AsyncHold, Hold
from .keys import hashed, key_for
from .prefetch import AsyncPrefetch, Prefetch
from .results import (
    Count,
    Counts,
    Credit,
    HoldPage,
    IdStatus,
    Info,
    Outcome,
    Refusals,
    Stock,
    Tally,
    Usage,
)

__all__ = [
    "REST",
    "AsyncHold",
    "AsyncPrefetch",
    "AsyncWeir",
    "CommandError",
    "Cost",
    "Count",
    "Counts",
    "Credit",
    "Decision",
    "Denied",
    "Hold",
    "HoldLost",
    "HoldPage",
    "IdStatus",
    "Info",
    "ModuleMissing",
    "NotReplicated",
    "Outcome",
    "Overloaded",
    "Prefetch",
    "Refusals",
    "Refused",
    "Rule",
    "Stock",
    "Tally",
    "Unavailable",
    "Usage",
    "Weir",
    "WeirError",
    "address_key",
    "hashed",
    "key_for",
]
