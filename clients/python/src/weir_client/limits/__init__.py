"""Weir as a storage for the `limits` package, and so for Flask-Limiter and slowapi.

Importing this registers the URL schemes and the strategies. It needs the extra `limits`.
"""

from .storage import PREFIX, AsyncWeirStorage, WeirStorage, counter_key, limit_key
from .strategies import FixedStrategy, GcraStrategy, WeirStrategy

__all__ = [
    "PREFIX",
    "AsyncWeirStorage",
    "FixedStrategy",
    "GcraStrategy",
    "WeirStorage",
    "WeirStrategy",
    "counter_key",
    "limit_key",
]
