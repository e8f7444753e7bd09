"""Which transfers a question is about: a window, and filters that give both their SQL and their caption."""

from datetime import timedelta
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from ...core import clock
from ...core.clock import BINS, DAY, Window
from ...query.query import CommaList, Query, recent
from ...query.result import Result
from ...query.session import Session
from .. import overlaps
from ..endpoints import COLUMNS, PLACES, SITE_FILTERS, folded
from .extent import Extent

DIMENSIONS = {
    "vo": "VO",
    "instance": "Instance",
    "technology": "Technology",
    "activity": "Activity",
    "access": "Access",
    "src": "Source",
    "dst": "Destination",
    "src_tier": "Source tier",
    "dst_tier": "Destination tier",
    "src_country": "Source country",
    "dst_country": "Destination country",
    "src_endpoint": "Source endpoint",
    "dst_endpoint": "Destination endpoint",
}
FILTERS = {**DIMENSIONS, "site": "Site"}
LIVE_WINDOW = timedelta(hours=4)

Names = Annotated[tuple[str, ...], Field(max_length=500)]


class TransferFilter(Query):
    """A filter may be repeated, and then matches any of its values, in any letter case."""

    FILTERS = FILTERS

    vo: Annotated[Names, CommaList] = ()
    instance: Names = ()
    technology: Annotated[Names, CommaList, Field(description="fts, xrootd, eos or alice.")] = ()
    activity: Names = ()
    access: Annotated[tuple[Literal["local", "remote", "unknown"], ...], CommaList] = ()
    site: Annotated[Names, Field(description="A site at either end.")] = ()
    src: Names = ()
    dst: Names = ()
    src_tier: Annotated[Names, CommaList] = ()
    dst_tier: Annotated[Names, CommaList] = ()
    src_country: Names = ()
    dst_country: Names = ()
    src_endpoint: Names = ()
    dst_endpoint: Names = ()

    names: str = Field("", max_length=100, description="A VO, whose own names for sites are shown and matched too.")
    without_tpc: Annotated[
        tuple[str, ...],
        Field(max_length=2000, description="For a federation's own use: where repeated records are left out."),
    ] = ()

    @field_validator("without_tpc")
    @classmethod
    def _check_runs(cls, runs: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(str(overlaps.Run.parse(run)) for run in runs)

    def execute(self, session: Session) -> Result:
        window = self.window(session)
        runs = overlaps.left_out(session, window, self.filters())
        result = session.read(self.model_copy(update={"without_tpc": tuple(map(str, runs))}), window)
        return self.finish(overlaps.noted(result, runs))

    def copies_left_out(self) -> list[overlaps.Run]:
        return [overlaps.Run.parse(run) for run in self.without_tpc]

    def where(self, values: dict[str, Any], time: str | None = None) -> str:
        """A condition on the labels and on `places.JOIN`. Adds what it binds to `values`.

        Where rows may be EOS's third-party copies, give the SQL of their `time`.
        """
        conditions = [overlaps.condition(self.copies_left_out(), time, values) if time and self.without_tpc else "true"]
        for name, (dimensions, wanted) in zip(self.filters(), self.conditions(), strict=True):
            values[name] = sorted(wanted)
            conditions.append(" OR ".join(f"lower({(PLACES | COLUMNS).get(d, d)}) IN ${name}" for d in dimensions))
        return " AND ".join(f"({condition})" for condition in conditions)

    def conditions(self) -> list[tuple[list[str], frozenset[str]]]:
        """For each filter, the dimensions of which one must have one of these values, in lower case."""
        suffixes = ("_key", "") if self.names else ("_key",)  # a site's own name, and the VO's for it
        sites = {name: [end + suffix for end in ends for suffix in suffixes] for name, ends in SITE_FILTERS.items()}
        return [(sites.get(name, [name]), frozenset(map(folded, wanted))) for name, wanted in self.filters().items()]

    def timeless(self) -> "TransferFilter":
        """Its filters alone, whatever kind of query it is."""
        return _shared(**{name: getattr(self, name) for name in (*FILTERS, "names", "without_tpc")})

    def default_window(self, session: Session) -> Window:
        """The last four hours, unless the data is older or coarser than that: then its last weeks."""
        [extent] = session.query(Extent()).records()
        if extent["end"] is None:
            return recent(LIVE_WINDOW)
        finest = BINS[extent["finest_bin"]]
        if finest < DAY and extent["end"] > clock.now() - LIVE_WINDOW:
            return recent(LIVE_WINDOW)
        end = DAY.ceil(extent["end"])
        return Window(max(DAY.floor(extent["start"]), end - max(30 * DAY.width, 12 * finest.width)), end)


@lru_cache(maxsize=1024)
def _shared(**fields: Any) -> TransferFilter:
    """It is in the keys of thousands of cached results."""
    return TransferFilter.model_construct(**fields)
