"""Counting once the traffic that several members of a federation hold.

Members cannot match single records. They first say what they hold, day by day. Where that may overlap, they are
asked for their links or for samples of their records' identities, and the loser is told what to leave out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import reduce
from typing import Any, ClassVar
from urllib.parse import urlencode

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ...core.clock import DAY, INSTANT, Window, merged
from ...core.sql import Sql
from ...query.query import Members, Query
from ...query.result import Result, add_notes
from ...store import db
from ...store.reader import Reader
from ...topology.sites import UNKNOWN
from .. import coverage, samples
from ..overlaps import SERVICES, THIRD_PARTY
from ..schema import COUNTS, IMPORTED, RAW
from . import sums
from .filter import TransferFilter

# Beyond these, a query would take seconds, so whole instances, VOs and days are judged in place of their links.
MAX_LINK_ROWS = 300_000
MAX_EXCLUSIONS = 1000
_LINKS_OF_A_FEED = 2000  # in a day, for a large VO

_FEED = ("technology", "instance", "vo")
_SCHEMA = pa.schema(
    dict.fromkeys(("time", "period_start", "period_end"), pa.timestamp("us"))
    | dict.fromkeys((*_FEED, "src", "dst"), pa.string())
    | dict.fromkeys(("is_copy", "is_aggregated"), pa.bool_())
    | dict.fromkeys(("attempts", "bytes"), pa.float64())
)
_REASONS = {
    "records": "Members {loser} and {winner} hold the same records {days}, so those of {loser} are left out.",
    "rows": "Members {loser} and {winner} report the same traffic {days}, at least one of them as aggregated rows, "
    "so that of {loser} is left out.",
    "witness": "Member {winner} is a better witness of copies that {loser} reports too {days}, "
    "so those of {loser} are left out.",
    "few": "Members {loser} and {winner} share a few of their records {days}, which count twice. "
    "Give each record to one member only.",
}


class Holding(BaseModel):
    """One day of one feed, in lower case. `src` and `dst` are blank unless links were asked for."""

    time: datetime
    period_start: datetime  # of the day, or of the week or month that aggregated rows are as long as
    period_end: datetime
    technology: str
    instance: str
    vo: str
    src: str
    dst: str
    is_copy: bool  # third-party copies, as a storage reports them
    is_aggregated: bool
    attempts: float
    bytes: float


class Holdings(TransferFilter):
    """What a store holds of the selected transfers, day by day."""

    resource = "holdings"
    Row = Holding
    is_internal = True
    counts_rows = True

    by_link: bool = False

    def read(self, reader: Reader, window: Window) -> Result:
        by, parts = (*_FEED, "activity", *(("src", "dst") if self.by_link else ())), [_SCHEMA.empty_table()]
        ends = "lower(src) AS src, lower(dst) AS dst" if self.by_link else "'' AS src, '' AS dst"
        for base_table in (RAW, IMPORTED):
            rows = sums.read(reader, self, window, by, DAY, [base_table]).table()
            attempts = " + ".join(f"{name}::DOUBLE" for name in (["active"] if base_table == RAW else COUNTS))
            if rows.num_rows:
                sql = f"""
                    SELECT time, period_start, period_end, {", ".join(f"lower({name}) AS {name}" for name in _FEED)},
                        {ends}, lower(activity) = '{THIRD_PARTY}' AND technology NOT IN {SERVICES} AS is_copy,
                        {base_table == IMPORTED} AS is_aggregated,
                        sum({attempts}) AS attempts, sum(bytes::DOUBLE) AS bytes
                    FROM rows JOIN periods USING (time) GROUP BY ALL"""
                parts.append(db.table(sql, rows=rows, periods=_list_periods(reader, rows, base_table)).cast(_SCHEMA))
        return Result(window, pa.concat_tables(parts))

    def merge(self, partials: Result) -> Result:
        return partials


def _list_periods(reader: Reader, rows: pa.Table, base_table: str) -> pa.Table:
    """Returns for each day the shortest period over which its figures are exact."""
    days = [db.aware(time) for time in rows["time"].unique().to_pylist()]
    periods = [Window(day, DAY.after(day)) for day in days]
    if base_table == IMPORTED:
        periods = [max(coverage.finest_bin(reader, day), DAY).widen(day) for day in periods]
    columns = {"time": days, "period_start": [own.start for own in periods], "period_end": [own.end for own in periods]}
    return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.timestamp("us"))))


class Sample(BaseModel):
    PUBLIC: ClassVar = _FEED

    time: datetime
    technology: str
    instance: str
    vo: str
    fingerprint: int


class Samples(Query):
    """A few fingerprints of each day's records, for each technology, instance and VO."""

    resource = "samples"
    Row = Sample
    is_internal = True

    def read(self, reader: Reader, window: Window) -> Result:
        return Result(window, samples.read(reader, DAY.widen(window)))

    def merge(self, partials: Result) -> Result:
        return partials


def read_once(query: TransferFilter, members: Members, window: Window) -> Result:
    """Fetches the query from every member, each without the traffic that another one counts."""
    days = DAY.widen(window)
    members.prefetch(query, window)  # It is the result unless some traffic must be left out.
    everything = _fetch(members, Holdings(), days, query.counts_rows)
    suspects = db.records(db.table(_SUSPECTS, held=everything))
    if not suspects:
        return members.fetch(query, window)
    # A member loses only to traffic that the query selects, or its filters would lose both.
    transfer_filter = Holdings(**query.filters(), without=query.without, names=query.names)
    losses: list[dict[str, Any]] = []
    if same := [suspect for suspect in suspects if suspect["has_records"]]:
        sampled = _fetch(members, Samples(), _join_periods(same), True)
        selected = _fetch(members, transfer_filter, days, False) if query.filters() or query.without else everything
        losses += db.records(db.table(_SAME_RECORDS, sampled=sampled, held=everything, selected=selected))
    if others := [suspect for suspect in suspects if not suspect["has_records"]]:
        losses += _judge_links(members, transfer_filter, _join_periods(others), everything, query.counts_rows)
    losses = [loss for loss in losses if Window(loss["start"], loss["end"]).overlaps(days)]
    variants = {
        member: query.model_copy(update={"without": (*query.without, *texts)})
        for member, texts in _write_exclusions(loss for loss in losses if loss["reason"] != "few").items()
    }
    return add_notes(members.fetch_varied(query, window, variants), _explain(losses, days))


def _fetch(members: Members, query: Query, window: Window, with_rows: bool) -> pa.Table:
    """Returns every member's rows, with its name as `member`."""
    parts = [
        result.rows.append_column("member", pa.repeat(name, result.rows.num_rows))
        for name, result in members.fetch_each(query, window).items()
    ]
    rows = pa.concat_tables(parts, promote_options="permissive")
    return rows if with_rows else rows.filter(~pc.field("is_aggregated"))


def _join_periods(suspects: list[dict[str, Any]]) -> Window:
    return reduce(Window.join, (Window(suspect["start"], suspect["end"]) for suspect in suspects))


def _agree_sql(*labels: str) -> str:
    return " AND ".join(f"(a.{name} = b.{name} OR '{UNKNOWN}' IN (a.{name}, b.{name}))" for name in labels)


def _count_unknown_sql(side: str) -> str:
    return " + ".join(f"({side}.{name} = '{UNKNOWN}')::INTEGER" for name in _FEED)


def _domain_sql(site: str) -> str:
    return rf"regexp_replace({site}, '^[^.]+\.(.+\..+)$', '\1')"


# Whether `b` is a better witness than `a` of the same copies.
_IS_BETTER_WITNESS = f"""{_agree_sql("vo")} AND (
    a.is_copy AND b.technology IN {SERVICES} OR (a.technology, b.technology) = ('rucio', 'fts')
    OR a.technology = 'xrootd' AND b.technology IN ('eos', 'dcache') AND a.instance = b.instance
        AND a.instance != '{UNKNOWN}'
)"""
# The times at which two members may have the same records, and those at which they may overlap otherwise.
_SUSPECTS = f"""
    SELECT {_agree_sql(*_FEED)} AND NOT (a.is_aggregated OR b.is_aggregated) AS has_records,
           min(a.period_start) AS start, max(a.period_end) AS "end"
    FROM held AS a JOIN held AS b USING (time)
    WHERE a.member != b.member AND ({_agree_sql(*_FEED)} OR {_IS_BETTER_WITNESS})
    GROUP BY ALL"""

# Each of the next three gives losses: what the `loser` leaves out, in favour of the `winner`, and the `reason`.
_SAME_RECORDS = f"""
    WITH sizes AS (
        SELECT member, time, {", ".join(_FEED)}, sum(attempts) AS attempts
        FROM held WHERE NOT is_aggregated GROUP BY ALL
    ), feeds AS (
        -- A full sample says nothing of the fingerprints above its largest.
        SELECT *, if(len(sample) < {samples.SIZE}, {2**32}, list_max(sample)) AS reach
        FROM (
            SELECT member, time, {", ".join(f"lower({name}) AS {name}" for name in _FEED)},
                   list_sort(list(DISTINCT fingerprint))[:{samples.SIZE}] AS sample
            FROM sampled GROUP BY ALL
        )
        JOIN sizes USING (member, time, {", ".join(_FEED)}) SEMI JOIN selected USING (member, time, {", ".join(_FEED)})
    ), compared AS (
        SELECT a.*, b.member AS winner, len(list_intersect(a.sample, b.sample)) AS shared,
            least(len([x FOR x IN a.sample IF x <= b.reach]), len([x FOR x IN b.sample IF x <= a.reach])) AS comparable
        FROM feeds AS a JOIN feeds AS b USING (time)
        WHERE a.member != b.member AND {_agree_sql(*_FEED)}
            AND (-b.attempts, {_count_unknown_sql("b")}, b.member) < (-a.attempts, {_count_unknown_sql("a")}, a.member)
    )
    SELECT member AS loser, winner, if(2 * shared >= comparable, 'records', 'few') AS reason,
           time AS start, time + {DAY.interval_sql} AS "end", {", ".join(_FEED)}, false AS is_copy, NULL AS links
    -- Among millions of records, one fingerprint is now and then the same by chance.
    FROM compared WHERE shared > if(attempts > 100_000, 1, 0)"""
_WORSE_WITNESS = f"""
    WITH rivals AS (  -- A storage may not know the other end of a copy.
        SELECT * REPLACE (unnest([src, '{UNKNOWN}', src]) AS src, unnest([dst, dst, '{UNKNOWN}']) AS dst) FROM held
    ), placed AS (  -- A disk server that no topology lists is a site of its own, and stands for its domain too.
        SELECT *, unnest(list_distinct([[src, dst], [{_domain_sql("src")}, dst], [src, {_domain_sql("dst")}]])) AS link
        FROM held
    )
    SELECT a.member AS loser, b.member AS winner, 'witness' AS reason, a.time AS start,
           a.time + {DAY.interval_sql} AS "end", a.technology, a.instance, a.vo, a.is_copy, a.src, a.dst
    FROM placed AS a JOIN rivals AS b ON a.time = b.time AND a.link = [b.src, b.dst]
    WHERE a.member != b.member AND {_IS_BETTER_WITNESS}
    GROUP BY ALL
    -- A storage's log may have only a part of the day that XRootD's stream has.
    HAVING a.technology != 'xrootd' OR a.is_copy OR 2 * sum(b.bytes) >= max(a.bytes)"""
# Rows are compared with finer data over their whole period and all shared links. Whichever has more bytes wins.
_ROWS_OR_FINER = f"""
    WITH periods AS (
        SELECT member, {", ".join(_FEED)}, src, dst, period_start, period_end, sum(bytes) AS bytes
        FROM held WHERE is_aggregated GROUP BY ALL
    ), shared AS (
        SELECT a.*, b.member AS rival, sum(b.bytes) AS rival_bytes,
               list(DISTINCT [b.technology, b.instance, b.vo]) AS rival_feeds
        FROM periods AS a JOIN held AS b USING (src, dst)
        WHERE a.member != b.member AND b.time >= a.period_start AND b.time < a.period_end AND {_agree_sql(*_FEED)}
            AND (NOT b.is_aggregated OR (b.period_end - b.period_start, {_count_unknown_sql("b")}, b.member)
                                      < (a.period_end - a.period_start, {_count_unknown_sql("a")}, a.member))
        GROUP BY ALL
    ), judged AS (
        SELECT *, sum(bytes - rival_bytes) OVER contest > 0 AS wins
        FROM shared WINDOW contest AS (PARTITION BY member, rival, {", ".join(_FEED)}, period_start)
    )
    SELECT if(wins, rival, member) AS loser, if(wins, member, rival) AS winner, 'rows' AS reason,
           period_start AS start, period_end AS "end", feed[1] AS technology, feed[2] AS instance, feed[3] AS vo,
           false AS is_copy, src, dst
    FROM (SELECT *, unnest(if(wins, rival_feeds, [[technology, instance, vo]])) AS feed FROM judged)"""
# Each loss gets its `links`, which are NULL if the loser has no others.
_GROUPED = f"""
    WITH losses AS (
        SELECT * EXCLUDE (src, dst), list(DISTINCT [src, dst]) AS links FROM ($witnesses UNION ALL ($rows)) GROUP BY ALL
    ), spans AS (
        SELECT DISTINCT loser, {", ".join(_FEED)}, is_copy, start, "end" FROM losses
    ), counts AS (
        SELECT a.*, count(DISTINCT [src, dst]) AS held_links
        FROM spans AS a JOIN held AS b USING ({", ".join(_FEED)})
        WHERE b.member = a.loser AND b.time >= a.start AND b.time < a."end" AND (b.is_copy OR NOT a.is_copy)
        GROUP BY ALL
    )
    SELECT losses.* REPLACE (if(held_links > len(links), links, NULL) AS links) FROM losses NATURAL JOIN counts"""


def _judge_links(
    members: Members, transfer_filter: Holdings, window: Window, everything: pa.Table, with_rows: bool
) -> list[dict[str, Any]]:
    """Returns the losses of worse witnesses, and those between aggregated rows and finer data."""
    sql = f"""
        SELECT coalesce(sum(if(attempts BETWEEN 1 AND {_LINKS_OF_A_FEED}, attempts, {_LINKS_OF_A_FEED})), 0)
        FROM held WHERE time >= $start AND time < $end"""
    [(max_rows,)] = db.rows(sql, held=everything, **vars(window))
    query = transfer_filter.model_copy(update={"by_link": max_rows <= MAX_LINK_ROWS})
    held = _fetch(members, query, window, with_rows)
    return db.records(db.table(_GROUPED, witnesses=Sql(_WORSE_WITNESS), rows=Sql(_ROWS_OR_FINER), held=held))


def _write_exclusions(losses: Iterable[dict[str, Any]]) -> dict[str, list[str]]:
    """Returns each loser's values for `TransferFilter.without`."""
    by_member = defaultdict(list)
    for loss in losses:
        by_member[loss["loser"]].append(loss)
    exclusions = {}
    for member, own in by_member.items():
        exclusions[member] = _join_days(own)
        if len(exclusions[member]) > MAX_EXCLUSIONS:
            exclusions[member] = _join_days([loss | {"links": None} for loss in own])
    return exclusions


def _join_days(losses: list[dict[str, Any]]) -> list[str]:
    """Writes one exclusion for each set of filters and each span of days."""
    windows = defaultdict(list)
    for loss in losses:
        for filters in _list_filters(loss):
            windows[urlencode(filters, doseq=True)].append(Window(loss["start"], loss["end"]))
    return [f"{span.iso()}/{filters}" for filters in sorted(windows) for span in merged(sorted(windows[filters]))]


def _list_filters(loss: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    labels = {name: loss[name] for name in _FEED}
    if loss["is_copy"]:
        labels["activity"] = THIRD_PARTY
    if loss["links"] is None:
        yield labels
        return
    sources, destinations = defaultdict(list), defaultdict(list)
    for src, dst in sorted(loss["links"]):
        sources[dst].append(src)
    for dst, own in sources.items():
        destinations[tuple(own)].append(dst)
    for own_sources, own_destinations in destinations.items():
        yield labels | {"src": own_sources, "dst": own_destinations}


def _explain(losses: list[dict[str, Any]], days: Window) -> Iterator[str]:
    windows = defaultdict(list)
    for loss in losses:
        windows[loss["reason"], loss["loser"], loss["winner"]].append(Window(loss["start"], loss["end"]).clip(days))
    for (reason, loser, winner), own in sorted(windows.items()):
        span = reduce(Window.join, own)
        first, last = f"{span.start:%Y-%m-%d}", f"{span.end - INSTANT:%Y-%m-%d}"
        text = f"on {first}" if first == last else f"between {first} and {last}"
        yield _REASONS[reason].format(loser=loser, winner=winner, days=text)
