"""The commands that act on an id: CL.SETTLE, CL.RELEASE, CL.RENEW and CL.REFUND."""

from collections.abc import Mapping

from .arguments import Word
from .errors import Unavailable
from .keys import Key
from .request import Request
from .results import Outcome, read_outcome
from .transport.sender import Sender


async def end(
    sender: Sender,
    name: str,
    keys: list[Key],
    id: Key,
    argument: Mapping[Key, int] | int | None = None,
    replicas: int = 0,
) -> Outcome:
    """Sends the command to each slot, even if one is away. The first refusal is the outcome.

    `argument` follows the id: a number for each key, one number, or nothing.
    """
    outcomes, outage = [], None
    for group in sender.by_slot(keys):
        words: list[Word] = [name, len(group), *group, id]
        if isinstance(argument, Mapping):
            words += [argument[key] for key in group]
        elif argument is not None:
            words.append(argument)
        try:
            reply = await sender.call(group[0], words, repeatable=True, replicas=replicas)
            outcomes.append(read_outcome(reply))
        except Unavailable as error:
            outage = error
    if outage is not None:
        outage.id = id
        outage.may_have_run |= bool(outcomes)
        raise outage
    return min(outcomes, key=bool)


def undo_in_background(sender: Sender, keys: list[Key], request: Request) -> None:
    """Gives back units that nobody will use. If this fails too, a hold expires by itself."""
    name, id = "CL.REFUND" if request.hold_ms is None else "CL.RELEASE", request.id
    assert id is not None
    sender.runtime.later(0, lambda: end(sender, name, keys, id))
