"""Which transfers a query is about: a window, and a filter for each dimension of the schema."""

from datetime import timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar
from urllib.parse import parse_qsl

from pydantic import AfterValidator, Field, create_model, field_validator

from ...core import clock
from ...core.clock import ALL_TIME, BINS, DAY, TEN_MINUTES, Bin, BinName, Window
from ...core.errors import QueryError
from ...core.parsing import parse_time
from ...core.sql import Sql
from ...query.query import CommaList, Members, Query, recent
from ...query.result import Result
from ...query.session import Session
from ...rollup.filters import NEGATION, WILDCARD, Condition, Exclusion, RowFilter, parse_conditions
from ...store import Snapshot
from ...topology.sites import Topology, topology
from .. import schema
from ..endpoints import ACCESS, DERIVED, SiteColumns, site_columns
from ..schema import RAW, SUPERSEDING
from .extent import Extent

LIVE_WINDOW = timedelta(hours=4)
MAX_BINS = 110_000  # two years of 10 minutes

_STORED = {dimension.name: dimension for dimension in schema.DIMENSIONS if dimension.title}
_OF_SITES = {
    "access": "Access",
    "src": "Source",
    "dst": "Destination",
    "src_tier": "Source tier",
    "dst_tier": "Destination tier",
    "src_country": "Source country",
    "dst_country": "Destination country",
}
_EITHER_END = {"site": "Site", "endpoint": "Endpoint", "rse": "RSE"}
# What `by` takes, and all the filters, with their titles in the order of a caption.
DIMENSIONS = (
    {name: _STORED[name].title for name in ("vo", "instance", "technology", "activity")}
    | _OF_SITES
    | {name: dimension.title for name, dimension in _STORED.items()}
)
FILTERS = DIMENSIONS | _EITHER_END
_CODES = {"access", "src_tier", "dst_tier", *(name for name, dimension in _STORED.items() if dimension.is_code)}
_SITE_ENDS = {"src": ("src",), "dst": ("dst",), "site": ("src", "dst")}
_DESCRIPTIONS = {
    "access": "local, remote or unknown.",
    "site": "A site at either end.",
    "endpoint": "An endpoint at either end.",
    "rse": "An RSE at either end.",
    **{name: dimension.description for name, dimension in _STORED.items() if dimension.description},
}

Names = Annotated[tuple[str, ...], Field(max_length=500)]


def _check_values(values: tuple[str, ...]) -> tuple[str, ...]:
    if NEGATION in values:
        raise ValueError(f"`{NEGATION}` must be followed by the value to exclude")
    if any(len(value) > 1000 for value in values):
        raise ValueError("a value may have at most 1,000 characters")
    return values


def _declare_filter(name: str) -> Any:
    kind = Annotated[Names, CommaList] if name in _CODES else Names
    return Annotated[kind, AfterValidator(_check_values)], Field((), description=_DESCRIPTIONS.get(name))


if TYPE_CHECKING:

    class _Filters(Query):
        """The filters that the code refers to by name. At run time there is one for each of `FILTERS`."""

        vo: Names = ()
        instance: Names = ()
        technology: Names = ()
        activity: Names = ()
        access: Names = ()
        site: Names = ()
        src: Names = ()
        dst: Names = ()

else:
    _Filters = create_model("_Filters", __base__=Query, **{name: _declare_filter(name) for name in FILTERS})


class TransferFilter(_Filters):
    """A filter may be repeated, and then matches any of its values, in any letter case.

    `*` stands for any text, and `!` before a value excludes it.
    """

    FILTERS = FILTERS
    PUBLIC: ClassVar[tuple[str, ...]] = (
        *(name for name in FILTERS if name not in _STORED or _STORED[name].public),
        "names",
        "without",
    )
    counts_rows: ClassVar[bool] = False  # whether aggregated rows are in its result, and so can stand for records

    names: str = Field("", max_length=100, description="A VO, whose own names for sites are shown and matched too.")
    without: Annotated[
        tuple[str, ...],
        Field(max_length=20_000, description="For a federation's own use: traffic to leave out, as FROM/TO/FILTERS."),
    ] = ()

    @field_validator("access", check_fields=False)
    @classmethod
    def _check_access(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        if any(value.removeprefix(NEGATION) not in ACCESS and WILDCARD not in value for value in values):
            raise ValueError(f"must be one of {', '.join(ACCESS)}")
        return values

    @field_validator("without")
    @classmethod
    def _check_without(cls, texts: tuple[str, ...]) -> tuple[str, ...]:
        for text in texts:
            _parse_exclusion(text)
        return texts

    def row_filter(self, snapshot: Snapshot, base_table: str = RAW, every_witness: bool = False) -> RowFilter:
        """Returns the filter for raw records and their rollups, or for aggregated rows (`IMPORTED`) and theirs.

        It leaves out a record whose copy is counted by another technology that the query selects, unless the query
        asks for one technology only or `every_witness` is set.
        """
        filters, sites = tuple(self.filters().items()), site_columns(snapshot, base_table, self.names)
        return _make_row_filter(filters, self.without, topology(snapshot), sites, every_witness)

    def select(
        self, snapshot: Snapshot, rows: Sql, time: str = '"end"', base_table: str = RAW, with_sites: bool = False
    ) -> Sql:
        """Returns a query of the selected rows. They must have every dimension, and `time` is SQL for their time.

        `with_sites` adds the columns `src`, `dst`, `access`, and each end's `_key`, `_tier` and `_country`.
        """
        filter = self.row_filter(snapshot, base_table)
        if with_sites or set(filter.columns()) & set(DERIVED):
            rows = site_columns(snapshot, base_table, self.names).join(snapshot, rows)
        return Sql("FROM ($rows) WHERE $selected", rows=rows, selected=filter.sql(time))

    def read_members(self, members: Members, window: Window) -> Result:
        from .federated import read_once  # Its own queries are transfer filters.

        return read_once(self, members, window)

    def relay(self, members: Members, window: Window) -> Result:
        return self.read_members(members, window)

    def default_window(self, session: Session) -> Window:
        """Returns the last four hours, or the data's last weeks if it is older or coarser than that."""
        [extent] = session.query(Extent()).records()
        if extent["end"] is None:
            return recent(LIVE_WINDOW)
        finest = BINS[extent["finest_bin"]]
        if finest < DAY and extent["end"] > clock.now() - LIVE_WINDOW:
            return recent(LIVE_WINDOW)
        end = DAY.ceil(extent["end"])
        return Window(max(DAY.floor(extent["start"]), end - max(30 * DAY.width, 12 * finest.width)), end)


class GroupedQuery(TransferFilter):
    """A query that has a row for each bin and each combination of the dimensions in `by`."""

    PUBLIC = ("by",)

    by: Annotated[tuple[str, ...], CommaList, Field(description=f"Any of {', '.join(DIMENSIONS)}.")] = ()
    bin: BinName | None = None

    @field_validator("by")
    @classmethod
    def _check_by(cls, by: tuple[str, ...]) -> tuple[str, ...]:
        for name in by:
            if name not in DIMENSIONS:
                raise ValueError(f"'{name}' is not one of {', '.join(DIMENSIONS)}")
        return tuple(dict.fromkeys(by))

    @property
    def keys(self) -> list[str]:
        return ["time", *self.by] if self.bin else list(self.by)

    def checked_bin(self, window: Window) -> Bin | None:
        """Returns the bin, unless the window has too many of them."""
        if self.bin and window.length / BINS[self.bin].width > MAX_BINS:
            raise QueryError(f"bin: more than {MAX_BINS:,} bins. Use a wider bin or a shorter window.")
        return BINS[self.bin] if self.bin else None


_FilterValues = tuple[tuple[str, tuple[str, ...]], ...]


@lru_cache(maxsize=1024)
def _make_row_filter(
    filters: _FilterValues, without: tuple[str, ...], sites: Topology, columns: SiteColumns, every_witness: bool
) -> RowFilter:
    """Returns the row filter.

    Equal filters share one object, since it is in the keys of thousands of cached results.
    """
    conditions = _make_conditions(filters, sites)
    technologies = dict(filters).get("technology", ())
    names_one = len(set(technologies)) == 1 and not {NEGATION, WILDCARD} & set(technologies[0])
    if not (every_witness or names_one):
        selecting = parse_conditions(["technology"], technologies)
        counted = [name for name in SUPERSEDING if all(condition.accepts(name) for condition in selecting)]
        if technologies:
            conditions += parse_conditions(["superseded_by"], [f"!*{name}*" for name in counted])
        else:
            conditions.append(Condition(("superseded_by",), frozenset([""])))
    parsed = map(_parse_exclusion, without)
    exclusions = (Exclusion(window, tuple(_make_conditions(own, sites))) for window, own in parsed)
    return RowFilter(tuple(conditions), tuple(exclusions), columns)


def _make_conditions(filters: _FilterValues, sites: Topology) -> list[Condition]:
    conditions = []
    for name, values in filters:
        if name in _SITE_ENDS:
            # A site matches by its own name, by the one that is shown, and by any experiment's.
            columns = [end + suffix for end in _SITE_ENDS[name] for suffix in ("_key", "")]
            for named in parse_conditions(columns, values):
                own_names = {sites.of_name(value).name for value in named.values}
                conditions.append(Condition(named.columns, named.values | own_names, named.is_negated))
        else:
            conditions += parse_conditions([f"src_{name}", f"dst_{name}"] if name in _EITHER_END else [name], values)
    return conditions


def _parse_exclusion(text: str) -> tuple[Window, _FilterValues]:
    parts = text.split("/", 2)
    if len(parts) != 3:
        raise ValueError("must be written FROM/TO/FILTERS")
    window = Window(parse_time(parts[0]), parse_time(parts[1]))
    if not ALL_TIME.start <= window.start < window.end <= ALL_TIME.end:
        raise ValueError("must run forwards, between the years 1970 and 2200")
    filters: dict[str, tuple[str, ...]] = {}
    for name, value in parse_qsl(parts[2]):
        if name not in FILTERS or name not in TransferFilter.PUBLIC:
            raise ValueError(f"'{name}' is not a filter")
        filters[name] = (*filters.get(name, ()), value)
    return TEN_MINUTES.widen(window), tuple(filters.items())
