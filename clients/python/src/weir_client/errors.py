"""Everything that the client raises, apart from ValueError and TypeError for a bad argument."""

import logging

from ._native import Decision
from .keys import Key

log = logging.getLogger("weir_client")
"""For a failure that no caller can be told of."""


class WeirError(Exception):
    """The base of the errors below."""


class CommandError(WeirError):
    """The server rejected the call, as it does a bad limit. `on_error` never hides this."""


class ModuleMissing(CommandError):
    """The server doesn't have the Weir module."""


class Denied(CommandError):
    """The login, the user's ACL or the server's certificate was not accepted."""


class Unavailable(WeirError):
    """The server could not decide the call in time.

    If `may_have_run`, the call was sent and its reply is missing. Sending it again is safe only
    with the same `id`, which is None if the call had none.
    """

    def __init__(self, message: str, may_have_run: bool = False, id: Key | None = None) -> None:
        super().__init__(message)
        self.may_have_run = may_have_run
        self.id = id


class NotReplicated(Unavailable):
    """The primary ran the call, but too few replicas confirmed it. Repeat it with the same `id`."""


class Overloaded(Unavailable):
    """This process has no file left for a connection, or keeps losing a key to other processes.

    The server may be well, and a flood can bring this about, so `on_error` never allows it.
    """


class Refused(WeirError):
    """A hold, or a call of a limited function, was refused. `decision` says why."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        wait = self.decision.retry_after
        advice = "waiting won't help" if wait is None else f"try again in {wait:g} s"
        return f"refused as {self.decision.reason}; {advice}"


class HoldLost(WeirError):
    """A hold ended before its block did, so its units may have gone to someone else.

    `settled` says whether its cost was charged all the same. On stock it never is.
    """

    def __init__(self, reason: str, settled: bool = False) -> None:
        super().__init__(reason, settled)
        self.reason = reason
        self.settled = settled

    def __str__(self) -> str:
        return f"the hold was lost: {self.reason}"
