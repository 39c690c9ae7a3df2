"""The client of Weir: rate limits and bounded counters on Redis and Valkey."""

from ._native import Decision, TestClock
from .addresses import address_key
from .arguments import FOREVER, REST, Cost
from .client import AsyncWeir, Weir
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
    ExpiringCredit,
    HoldPage,
    IdStatus,
    Info,
    Outcome,
    Refusals,
    Rule,
    Stock,
    Tally,
    Usage,
    Window,
)

__all__ = [
    "FOREVER",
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
    "ExpiringCredit",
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
    "TestClock",
    "Unavailable",
    "Usage",
    "Weir",
    "WeirError",
    "Window",
    "address_key",
    "hashed",
    "key_for",
]
