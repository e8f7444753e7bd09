"""The `incidents` resource, which selects from the ledger."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, get_args

import orjson
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from ..core import clock
from ..core.clock import BINS, DAY, TEN_MINUTES, Window
from ..query.query import ListQuery
from ..query.result import Result
from ..query.session import Session
from ..query.source import LocalSource
from ..rollup.filters import Condition, parse_conditions
from ..store import Snapshot, db
from ..store.reader import Reader
from ..topology.downtimes import Downtimes, Failing, judge_cover
from ..topology.query import Sites
from ..topology.sites import UNKNOWN, VO_NAMES
from ..transfers.read.choices import Choices
from ..transfers.read.filter import TransferFilter
from . import federated, ledger
from .cells import CONDITIONS, ENDS, SCALES
from .evidence import describe_evidence
from .incident import SCHEMA, Incident, Kind, Occurrence, State
from .notes import attach_notes
from .shares import EITHER_END, find_unrelated_silences, share_failures

MAX_EARLIER = 5
MAX_COUNTED = 12  # incidents whose `failed_here` is counted in the rollups; that of any others is estimated
_OVERRUN = 14 * DAY.width  # how long after a downtime's end an incident is still said to have overrun it
_Row = dict[str, Any]


class Incidents(TransferFilter, ListQuery):
    """The stored incidents that touch the window's traffic under the filters, worst first."""

    resource = "incidents"
    Row = Incident

    id: str = Field("", max_length=64, description="One incident, whatever the window and the filters.")
    kind: tuple[Kind, ...] = Field((), description="Only incidents of these kinds.")
    state: tuple[State, ...] = Field(
        (), description="As of now: `ongoing` needs someone, `known` is reported or in a downtime, `over` has ended."
    )

    def execute(self, session: Session) -> Result:
        if isinstance(session.source, LocalSource):
            stored = session.read(self, self.window(session))
        else:
            stored = self._read_ledger(federated.update_ledger(session), self.window(session))
        window, sites = stored.window, _SiteDetails(session, self)
        as_of = clock.now() if self.id else window.end
        chosen, filters = [], self.filters()
        for row in db.records(stored.rows if self.id else sites.shortlist(stored.rows)):
            _bring_up_to_date(row, stored.metadata["ends"], as_of)
            is_in_time = row["until"] is None or row["until"] > window.start
            if share := 1.0 if self.id else is_in_time and _measure_share(row, filters, sites):
                chosen.append((Incident.model_validate(row), row["affected"] * share))
        found = self._count_failures(session, chosen, window)
        if self.filters() and not self.id:
            silences = sorted((one for one in found if one.kind == "silence"), key=Incident.rank)
            unrelated = find_unrelated_silences(session, self, silences[:MAX_COUNTED])
            found = [incident for incident in found if incident.id not in unrelated]
        _attach_downtimes(session, found)
        attach_notes(session, found)
        kinds, states = self.kind or get_args(Kind), self.state or get_args(State)
        found = [incident for incident in found if incident.kind in kinds and incident.state in states]
        rows = [sites.rename(incident).model_dump() for incident in sorted(found, key=Incident.rank)]
        return self.finish(Result(window, pa.Table.from_pylist(rows, SCHEMA)))

    def read(self, reader: Reader, window: Window) -> Result:
        return self._read_ledger(reader.snapshot, window)

    def _read_ledger(self, snapshot: Snapshot, window: Window) -> Result:
        """Returns the rows that may be wanted, each with its earlier occurrences."""
        every, now = ledger.read(snapshot), clock.now()
        every = every.filter(pc.field("due").is_null() | (pc.field("due") <= _to_scalar(now)))
        if self.id:
            former = every["former_ids"].combine_chunks()
            heirs = pc.list_parent_indices(former).filter(pc.equal(former.flatten(), self.id))
            rows = pa.concat_tables([every.filter(pc.field("id") == self.id), every.take(heirs)]).slice(0, 1)
        else:
            is_late_enough = pc.field("until").is_null() | (pc.field("until") > _to_scalar(window.start))
            rows = every.filter((pc.field("since") < _to_scalar(window.end)) & is_late_enough)
            # A foreseen silence needs its whole length in the past of the window's end.
            rows = rows.filter(pc.field("due").is_null() | (pc.field("due") <= _to_scalar(window.end)))
        if not (self.filters() or self.id or self.kind or self.state):
            is_over = pc.less_equal(rows["recovered"], _to_scalar(window.end)).fill_null(False)
            order = pa.table({"over": is_over, "size": pc.max_element_wise(rows["affected"], rows["expected"])})
            places = pc.sort_indices(order, [("over", "ascending"), ("size", "descending")])
            rows = rows.take(places[: self.needed + rows.num_rows - (pc.sum(is_over).as_py() or 0)])
            rows = rows.drop_columns("shares")
        kin = every.select(["subject", *Occurrence.model_fields]).filter(pc.is_in(every["subject"], rows["subject"]))
        occurrences = defaultdict(list)
        for one in kin.sort_by([("since", "descending")]).to_pylist():
            occurrences[one["subject"]].append(one)
        earlier = [
            [one for one in occurrences[subject] if one["since"] < since][:MAX_EARLIER]
            for subject, since in zip(rows["subject"].to_pylist(), rows["since"].to_pylist(), strict=True)
        ]
        field = SCHEMA.field("earlier")
        rows = rows.set_column(rows.schema.get_field_index("earlier"), field, pa.array(earlier, field.type))
        return Result(window, rows, {"ends": ledger.list_ends(snapshot)})

    def _count_failures(self, session: Session, chosen: list[tuple[Incident, float]], window: Window) -> list[Incident]:
        """Fills in `failed_here`, and leaves out an incident whose selected failures are outside the window."""
        cut, filters = [], self.filters()
        for incident, failed in chosen:
            inside = (span := incident.span).clip(window)
            if incident.kind in ("silence", "slow") or (inside.start >= inside.end and not self.id):
                continue
            if self.id or (inside == span and not filters):
                incident.failed_here = round(failed)
            else:
                incident.failed_here = round(failed * (inside.length / span.length))
                cut.append(incident)
        cut = sorted(cut, key=lambda incident: (not incident.ongoing, -incident.failed_here, incident.id))[:MAX_COUNTED]
        shares = share_failures(session, self, cut, window)
        explained = {incident.id: failed for incident, failed in chosen}
        for incident in cut:
            incident.failed_here = shares.get(incident.id, 0)
            if incident.kind == "files":  # No filter selects the files, so the site's other failures are in the count.
                incident.failed_here = min(incident.failed_here, round(explained[incident.id]))
        untouched = {incident.id for incident in cut if not (incident.id in shares or incident.ongoing)}
        return [incident for incident, _ in chosen if not (filters and incident.id in untouched)]


class _SiteDetails:
    """Applies a query's filters on sites, tiers and countries to links, and shows sites under its `names`."""

    def __init__(self, session: Session, query: TransferFilter) -> None:
        self.conditions = [
            condition
            for name, values in query.filters().items()
            if name not in (*CONDITIONS, "technology", "endpoint", "rse")
            for condition in parse_conditions(EITHER_END.get(name, (name,)), values)
        ]
        rows = session.query(Sites()).records() if self.conditions or query.names else []
        self._sites = {row["site"].lower(): row for row in rows}
        self._column = VO_NAMES.get(query.names.lower())
        self._verdicts: dict[str, bool] = {}

    def shortlist(self, rows: pa.Table) -> pa.Table:
        """Drops the rows that have no site which a filter asks for, which is quicker than testing their links."""
        for condition in self.conditions:
            if condition.is_negated or condition.columns == ("access",):
                continue
            is_kept = pc.equal(rows["kind"], "silence").to_numpy().copy()
            for column in (rows[name].combine_chunks() for name in ("site_keys", "peers")):
                sites = column.flatten()
                wanted = [
                    site for site in sites.unique().to_pylist() if self.meets(condition, dict.fromkeys(ENDS, site))
                ]
                is_wanted = pc.is_in(sites, pa.array(wanted, pa.string()))
                is_kept[pc.list_parent_indices(column).filter(is_wanted).to_numpy()] = True
            rows = rows.filter(is_kept)
        return rows

    def accepts(self, link: str) -> bool:
        if link not in self._verdicts:
            ends = dict(zip(ENDS, link.split("\t"), strict=True))
            self._verdicts[link] = all(self.meets(condition, ends) for condition in self.conditions)
        return self._verdicts[link]

    def meets(self, condition: Condition, ends: dict[str, str]) -> bool:
        values = [value for column in condition.columns for value in self._list_values(column, ends)]
        return (all if condition.is_negated else any)(map(condition.accepts, values))

    def _list_values(self, column: str, ends: dict[str, str]) -> Iterable[str]:
        end, _, detail = column.partition("_")
        if column == "access":
            return [UNKNOWN if UNKNOWN in ends.values() else "local" if len(set(ends.values())) == 1 else "remote"]
        if end not in ends:
            return []
        site = self._sites.get(ends[end].lower(), {})
        return [site.get(detail) or UNKNOWN] if detail else filter(None, [ends[end], *map(site.get, VO_NAMES.values())])

    def rename(self, incident: Incident) -> Incident:
        if not self._column:
            return incident

        def show(site: str) -> str:
            return self._sites.get(site.lower(), {}).get(self._column or "") or site

        changes: _Row = {name: show(site) for name in ("site", *ENDS) if (site := getattr(incident, name))}
        shown = incident.model_copy(update=changes | {"peers": list(map(show, incident.peers))})
        if shown.alternative:
            known = {*incident.site_keys, *incident.peers}
            shown.alternative = " ".join(show(word) if word in known else word for word in shown.alternative.split(" "))
        shown.title, shown.evidence = f"{shown.name} {shown.trouble}", describe_evidence(shown)
        return shown


def incidents(result: Result) -> list[Incident]:
    return [Incident(**row) for row in result.records()]


def _to_scalar(time: datetime) -> pa.Scalar:
    return pa.scalar(time, pa.timestamp("us"))


def _measure_share(row: _Row, filters: dict[str, tuple[str, ...]], sites: _SiteDetails) -> float:
    """Estimates the share of an incident's failures that the filters select, taking labels to be independent."""
    share = 1.0
    if not filters:
        return share
    if row["kind"] == "silence":
        return float(_is_silence_selected(row, filters, sites))
    counts = orjson.loads(row["shares"])
    for name, values in filters.items():
        labels = EITHER_END.get(name, (name,))
        for condition in parse_conditions(labels, values) if labels[0] in counts else ():
            shares = [_sum_accepted(counts[label], condition) / max(row["affected"], 1) for label in labels]
            share *= min(shares) if condition.is_negated else min(sum(shares), 1)
    if share and sites.conditions:
        failed = sum(count for link, count in counts["link"].items() if sites.accepts(link))
        share *= failed / max(row["affected"], 1)
    return share


def _sum_accepted(counts: dict[str, float], condition: Condition) -> float:
    return sum(count for value, count in counts.items() if condition.accepts(value))


def _bring_up_to_date(row: _Row, ends: dict[str, datetime], as_of: datetime) -> None:
    """Sets what depends on the time of asking, or on data of another resolution."""
    now, resolution = clock.now(), row["resolution"]
    is_stale = (
        row["until"] is None
        and max(ends.values()) > ends[resolution] + 3 * BINS[resolution].width * SCALES[resolution].step
    )
    if row["kind"] == "silence" and row["until"] is None and not is_stale and (row["due"] or row["technology"]):
        row["last_seen"] = max(row["last_seen"], TEN_MINUTES.floor(now))
        row["expected"] = round(row["pace"] * (row["last_seen"] - row["since"]).total_seconds())
        row["evidence"] = describe_evidence(Incident.model_validate(row))
    if is_stale:  # Rows of this resolution have stopped while others go on, so no success will ever end it.
        row["until"] = row["recovered"] = row["last_seen"] = max(row["last_seen"], row["due"] or row["since"])
        row["history"].append({"time": row["until"], "event": "ended"})
        over = Incident.model_validate(row)
        row["title"] = f"{over.name} {over.trouble}"
    row["last_seen"] = max(min(row["last_seen"], now), row["since"])
    row["ongoing"] = row["recovered"] is None or row["recovered"] > as_of


def _is_silence_selected(row: _Row, filters: dict[str, tuple[str, ...]], sites: _SiteDetails) -> bool:
    """Says whether a silence's own subject meets the filters. Its peers' pages do not show it."""
    own = {"instance": row["instance"], "technology": row["technology"]} | Incident.model_validate(row).conditions
    for name, value in own.items():
        if value and not all(condition.accepts(value) for condition in parse_conditions([name], filters.get(name, ()))):
            return False
    if not row["site"]:
        return True
    roles = {"source": ["src"], "destination": ["dst"]}.get(row["role"], list(ENDS))
    conditions = [condition for condition in sites.conditions if condition.columns != ("access",)]
    verdicts = [(one.is_negated, [sites.meets(one, {end: row["site"]}) for end in roles]) for one in conditions]
    wanted = [any(met) for is_negated, met in verdicts if not is_negated]
    return all(any(met) for is_negated, met in verdicts if is_negated) and (not wanted or any(wanted))


def _attach_downtimes(session: Session, found: Sequence[Incident]) -> None:
    placed = [incident for incident in found if incident.site_keys]
    if not placed:
        return
    window = Window(
        DAY.floor(min(one.since for one in placed)) - _OVERRUN, DAY.after(max(one.span.end for one in placed))
    )
    declared = defaultdict(list)
    for row in session.query(Downtimes(caches=True).within(window)).records():
        declared[row["site"].lower()].append(row)
    known: list[str] = []
    for incident in placed:
        if own := [row for site in incident.site_keys for row in declared[site.lower()]]:
            known = known or [
                row["value"] for row in session.query(Choices()).records() if row["dimension"] == "endpoint"
            ]
            failing = Failing(incident.site_keys, incident.endpoints, incident.media, known)
            span = Window(incident.since, incident.until or incident.last_seen)
            incident.in_downtime, incident.downtime_ended = judge_cover(own, failing, span, incident.until is None)
