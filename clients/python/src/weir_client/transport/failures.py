"""Sorts redis-py's errors into mistakes, which always raise, and outages."""

import errno
import socket
import ssl
from collections.abc import Iterator

from redis import exceptions as driver

from ..errors import CommandError, Denied, ModuleMissing, Overloaded, Unavailable, WeirError

DENIALS = (
    driver.AuthenticationError,
    driver.AuthenticationWrongNumberOfArgsError,
    driver.NoPermissionError,
)
# With these replies a server says that it can't serve just now, and that it ran nothing.
OUTAGE_REPLIES = (driver.ClusterDownError, driver.OutOfMemoryError, driver.ReadOnlyError)
OUTAGE_CODES = ("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED ")
# Older versions of redis-py tell these apart only in their own cluster client.
CLUSTER_ERRORS: dict[str, type[driver.ResponseError]] = {
    "ASK": driver.AskError,
    "MOVED": driver.MovedError,
    "TRYAGAIN": driver.TryAgainError,
    "CLUSTERDOWN": driver.ClusterDownError,
    "MASTERDOWN": driver.MasterDownError,
    "CROSSSLOT": driver.ClusterCrossSlotError,
}
SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM)


class Silence(Unavailable):
    """The call has used up its patience, so it is not tried again."""


def classified(reply: driver.ResponseError) -> driver.ResponseError:
    code, _, rest = str(reply).partition(" ")
    return CLUSTER_ERRORS[code](rest) if code in CLUSTER_ERRORS else reply


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """The error itself, and what redis-py has wrapped in it."""
    while error is not None:
        yield error
        error = error.__context__ if isinstance(error, driver.RedisError) else None


def is_from_tls(error: BaseException) -> bool:
    """Whether either side rejected the other. A connection that just ends is an outage."""
    endings = ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError
    *_, cause = causes_of(error)
    return isinstance(cause, ssl.SSLError) and not isinstance(cause, endings)


def translate_connecting(error: BaseException) -> WeirError:
    """As `translate`, for an attempt to connect, which may fail for the process's own reasons."""
    *_, cause = causes_of(error)
    try:
        # A name lookup that finds no free file says that the name is unknown.
        socket.socket().close()
    except OSError as shortage:
        cause = shortage
    if isinstance(cause, OSError) and cause.errno in SHORTAGES and not is_from_tls(cause):
        return Overloaded(f"this process can't open a connection: {cause.strerror}")
    return translate(error)


def translate(error: BaseException, *, was_sent: bool = False) -> WeirError:
    message = str(error) or type(error).__name__
    # Before a login, a server takes a command of over ten words for a breach of the protocol.
    lacks_login = message.startswith("Protocol error: unauthenticated")
    if isinstance(error, DENIALS) or lacks_login or is_from_tls(error):
        return Denied(message)
    if isinstance(error, driver.DataError):
        return CommandError(f"a connection option is wrong: {message}")
    if isinstance(error, driver.TimeoutError | TimeoutError):
        return Silence(message, may_have_run=was_sent)
    if not isinstance(error, driver.ResponseError):
        return Unavailable(message, may_have_run=was_sent)
    if isinstance(error, OUTAGE_REPLIES) or message.startswith(OUTAGE_CODES):
        return Unavailable(message)
    # weir-gateway's RESP port passes on its own trouble.
    if message.startswith("UNAVAILABLE "):
        return Unavailable(message, may_have_run=True)
    if message.startswith("OVERLOADED "):
        return Overloaded(message)
    if isinstance(error, driver.AskError | driver.ClusterCrossSlotError):
        return CommandError("this server is part of a cluster, but does not answer CLUSTER SLOTS")
    if message.startswith(("unknown command 'CL.", "unknown command `CL.")):
        command = message.split()[2].strip("'`,")
        return ModuleMissing(
            f"the server doesn't know {command}: load Weir 0.2.0 or later, "
            "or connect through weir-gateway --resp if it can load no module"
        )
    return CommandError(message)
