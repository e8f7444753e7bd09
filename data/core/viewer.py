"""Who made the request that is being answered."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Viewer:
    name: str | None = None  # from the proxy's identity header, or as typed at sign-in
    may_write: bool = False  # signed in, or on loopback; never on a public server


NOBODY = Viewer()
CURRENT: ContextVar[Viewer] = ContextVar("viewer", default=NOBODY)


def current_viewer() -> Viewer:
    """Returns the viewer of the present request. Outside a request it is nobody, who may not write."""
    return CURRENT.get()
