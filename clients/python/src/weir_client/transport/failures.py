"""Sorts redis-py's errors into mistakes, which always raise, and outages."""

import ssl

from redis import exceptions as driver

from ..errors import CommandError, Denied, ModuleMissing, Unavailable, WeirError

DENIALS = (
    driver.AuthenticationError,
    driver.AuthenticationWrongNumberOfArgsError,
    driver.NoPermissionError,
)
# With these replies a server says that it can't serve just now, and that it ran nothing.
OUTAGE_REPLIES = (driver.ClusterDownError, driver.OutOfMemoryError, driver.ReadOnlyError)
OUTAGE_CODES = ("BUSY ", "MISCONF ", "NOREPLICAS ", "UNBLOCKED ")


def is_from_tls(error: BaseException | None) -> bool:
    """Whether either side rejected the other. A connection that just ends is an outage."""
    if isinstance(error, ssl.SSLError):
        return not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError | ssl.SSLSyscallError)
    return isinstance(error, driver.RedisError) and is_from_tls(error.__context__)


def translate(error: BaseException, *, was_sent: bool = False) -> WeirError:
    message = str(error) or type(error).__name__
    # Before a login, a server takes a command of over ten words for a breach of the protocol.
    lacks_login = message.startswith("Protocol error: unauthenticated")
    if isinstance(error, DENIALS) or lacks_login or is_from_tls(error):
        return Denied(message)
    if isinstance(error, driver.DataError):
        return CommandError(f"a connection option is wrong: {message}")
    if not isinstance(error, driver.ResponseError):
        return Unavailable(message, may_have_run=was_sent)
    if isinstance(error, OUTAGE_REPLIES) or message.startswith(OUTAGE_CODES):
        return Unavailable(message)
    if isinstance(error, driver.AskError | driver.ClusterCrossSlotError):
        return CommandError("this server is part of a cluster: use a redis+cluster:// URL")
    if message.startswith(("unknown command 'CL.", "unknown command `CL.")):
        command = message.split()[2].strip("'`,")
        return ModuleMissing(f"the server doesn't know {command}: load Weir 0.2.0 or later")
    return CommandError(message)
