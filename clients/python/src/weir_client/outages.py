"""What `on_error` decides when the server can't."""

from typing import Literal, get_args

from .arguments import REST
from .decision import Decision
from .errors import Overloaded, Unavailable
from .local import UNAVAILABLE, UNCHECKED, LocalLimiter
from .request import Charge, Request

OnError = Literal["raise", "allow", "refuse", "local"]
Unseen = Literal["refuse", "allow"]


class Fallback:
    def __init__(self, on_error: OnError, local_share: float, local_unseen: Unseen) -> None:
        if on_error not in get_args(OnError):
            raise ValueError(f"on_error must be one of {get_args(OnError)}, not {on_error!r}")
        if not 0 < local_share <= 1:
            raise ValueError(f"local_share must be above 0 and at most 1, not {local_share}")
        if local_unseen not in get_args(Unseen):
            raise ValueError(
                f"local_unseen must be one of {get_args(Unseen)}, not {local_unseen!r}"
            )
        self._on_error = on_error
        self._local = None
        if on_error == "local":
            self._local = LocalLimiter(local_share, allows_unseen=local_unseen == "allow")

    def observe(self, request: Request, decisions: list[Decision]) -> None:
        if self._local is not None:
            for charge, decision in zip(request.charges, decisions, strict=True):
                self._local.observe(charge, decision)

    def give_back(self, charge: Charge, units: int) -> None:
        """Undoes a degraded grant, or ends one that stood in for a slot."""
        if self._local is not None:
            self._local.give_back(charge, units)

    def decide(self, request: Request, outage: Unavailable) -> list[Decision]:
        """A degraded decision for each key."""
        outage.id = request.id
        # A refused amendment would promise that the old hold stands, which nobody knows.
        if self._on_error == "raise" or request.replicas or request.amend:
            raise outage
        if (
            self._on_error == "refuse"
            or isinstance(outage, Overloaded)
            or not request.may_fail_open()
        ):
            decisions = [UNAVAILABLE for _ in request.charges]
        elif self._local is not None:
            decisions = self._local.decide(request)
        else:
            decisions = [
                UNCHECKED._replace(
                    granted=0 if request.peek or charge.cost == REST else charge.cost
                )
                for charge in request.charges
            ]
        return [decision._replace(id=request.id) for decision in decisions]
