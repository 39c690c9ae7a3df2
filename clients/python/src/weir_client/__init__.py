"""The client of Weir: rate limits and bounded counters on Redis and Valkey."""

from .client import AsyncWeir, Weir
from .decision import Decision, Rule
from .errors import (
    CommandError,
    Denied,
    HoldLost,
    ModuleMissing,
    NotReplicated,
    Refused,
    Unavailable,
    WeirError,
)
from .holds import AsyncHold, Hold
from .keys import key_for
from .prefetch import AsyncPrefetch, Prefetch
from .results import Count, Counts, Credit, HoldPage, IdStatus, Info, Outcome, Stock, Tally

__all__ = [
    "AsyncHold",
    "AsyncPrefetch",
    "AsyncWeir",
    "CommandError",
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
    "Prefetch",
    "Refused",
    "Rule",
    "Stock",
    "Tally",
    "Unavailable",
    "Weir",
    "WeirError",
    "key_for",
]
