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


def translate(error: BaseException, *, was_sent: bool = False) -> WeirError:
    message = str(error) or type(error).__name__
    if isinstance(error, DENIALS) or isinstance(error.__context__, ssl.SSLCertVerificationError):
        return Denied(message)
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
