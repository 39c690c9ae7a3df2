"""The commands that act on an id: CL.SETTLE, CL.RELEASE, CL.RENEW and CL.REFUND."""

from collections.abc import Mapping

from .arguments import Cost, Word
from .chains import check_slots
from .errors import Unavailable
from .keys import Key
from .request import Request
from .results import Outcome, read_outcome
from .transport.sender import Sender, SeveralSlots

# A background call is repeated after each of these pauses, in seconds, until it has taken effect.
PAUSES = (0.05, 0.25, 1.0, 4.0)


async def end(
    sender: Sender,
    name: str,
    keys: list[Key],
    id: Key,
    argument: Mapping[Key, Cost] | int | None = None,
    replicas: int = 0,
) -> Outcome:
    """Sends the command to each slot, even if one is away. The first refusal is the outcome.

    `argument` follows the id: a cost for each key, one number, or nothing.
    """
    outcomes, outage = [], None
    groups = sender.by_slot(keys)
    if isinstance(argument, Mapping):
        check_slots(argument, groups)
    for group in groups:
        words: list[Word] = [name, len(group), *group, id]
        if isinstance(argument, Mapping):
            words += [argument[key] for key in group]
        elif argument is not None:
            words.append(argument)
        try:
            reply = await sender.call(group[0], words, repeatable=True, replicas=replicas)
            outcomes.append(read_outcome(reply))
        except SeveralSlots:
            if len(sender.by_slot(group)) == 1:
                raise
            outcomes.append(await end(sender, name, group, id, argument, replicas))
        except Unavailable as error:
            outage = error
    if outage is not None:
        outage.id = id
        outage.may_have_run |= bool(outcomes)
        raise outage
    return min(outcomes, key=bool)


def end_in_background(
    sender: Sender, name: str, keys: list[Key], id: Key, costs: Mapping[Key, Cost] | None = None
) -> None:
    """Repeats the command through a short outage, and while the server doesn't know the id.

    An abandoned take may be on another connection, and arrive after the call that undoes it.
    """
    pauses = iter(PAUSES)

    async def attempt() -> None:
        failure = None
        try:
            if (await end(sender, name, keys, id, costs)).reason != "unknown":
                return
        except Unavailable as outage:
            failure = outage
        if (pause := next(pauses, None)) is not None:
            sender.runtime.later(pause, repeat)
        elif failure is not None:
            raise failure

    async def repeat() -> None:
        if not sender.servers.is_closed:
            await attempt()

    sender.runtime.later(0, attempt)


def undo_in_background(sender: Sender, keys: list[Key], request: Request) -> None:
    """Gives back units that nobody will use. If this fails too, a hold expires by itself."""
    assert request.id is not None
    name = "CL.REFUND" if request.hold_ms is None else "CL.RELEASE"
    end_in_background(sender, name, keys, request.id)
