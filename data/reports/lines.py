"""A report's figures as lines: one for the total, for each name of each dimension, and for each step."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from ..core import clock
from ..core.clock import Bin, Window
from ..store import db
from ..transfers.read.transfers import with_rates
from ..transfers.schema import SUMS

Row = dict[str, Any]
ENDS = {"inbound": "dst", "outbound": "src"}
PLACES = {"tier": "{}_tier", "country": "{}_country", "site": "{}"}
MEASURES = (*SUMS, "efficiency", "throughput")
COMPARED = ("succeeded", "failed", "bytes", "efficiency", "throughput", "coverage")


class Line(BaseModel):
    """Measures are null where there is no data."""

    section: str = Field(description="total, vo, technology, instance, tier, country or site.")
    name: str | None
    direction: Literal["inbound", "outbound"] | None = Field(description="For a tier, a country or a site.")
    tier: str | None = Field(description="A site's tier.")
    step: str | None = Field(description="Null in a line for the whole period.")
    start: datetime
    end: datetime
    succeeded: int | None
    failed: int | None
    aborted: int | None
    unrated: int | None
    bytes: int | None
    efficiency: float | None = Field(description="The success rate of attempts, from 0 to 1.")
    throughput: float | None = Field(description="Bytes a second.")
    coverage: float | None = Field(description="The share of its hours, or days, that had data. Null for places.")
    previous_succeeded: int | None
    previous_failed: int | None
    previous_bytes: int | None
    previous_efficiency: float | None
    previous_throughput: float | None
    previous_coverage: float | None
    efficiency_change: float | None = Field(description="A difference: 0.01 is one point.")
    bytes_change: float | None = Field(description="A ratio less one. Null where the periods' coverage differs.")
    throughput_change: float | None = Field(description="Likewise.")


def _type(name: str) -> pa.DataType:
    measure = name.removeprefix("previous_")
    if measure in SUMS:
        return pa.decimal128(38, 0) if measure == "bytes" else pa.int64()
    if name in ("start", "end"):
        return pa.timestamp("us")
    return pa.string() if name in ("section", "name", "direction", "tier", "step") else pa.float64()


SCHEMA = pa.schema({name: _type(name) for name in Line.model_fields})


def dimension(section: str, direction: str | None) -> str:
    """The name that `transfers` has for it, to group or filter by."""
    return PLACES[section].format(ENDS[direction]) if direction else section


def _added(sums: pa.Table, keys: Sequence[str]) -> pa.Table:
    added = sums.group_by(keys, use_threads=False).aggregate([(name, "sum") for name in SUMS])
    return added.rename_columns([name.removesuffix("_sum") for name in added.column_names])


def by_name(sums: pa.Table, column: str | None, window: Window) -> dict[str | None, Row]:
    """The measures of each value of a column or, with none, of all rows."""
    if not sums.num_rows:
        return {}
    rows = with_rates(_added(sums, [column] if column else []), window.seconds_until(clock.now()))
    return {row[column] if column else None: {name: row[name] for name in MEASURES} for row in rows.to_pylist()}


def by_step(sums: pa.Table, column: str | None, window: Window, step: Bin) -> Iterator[Row]:
    """`sums` has bins that fit into the steps. Those at the window's edges are clipped."""
    now, cuts = clock.now(), list(step.cut(window))
    places = {step.floor(cut.start): place for place, cut in enumerate(cuts)}
    times = sums["time"].unique()
    numbers = pa.array([places[step.floor(db.aware(time))] for time in times.to_pylist()], pa.int64())
    numbered = sums.append_column("cut", numbers.take(pc.index_in(sums["time"], times)))
    added = _added(numbered, ["cut", *filter(None, [column])])
    seconds = pa.array([cut.seconds_until(now) for cut in cuts], pa.float64()).take(added["cut"])
    for row in with_rates(added, seconds).to_pylist():
        cut = cuts[row["cut"]]
        keys = {"name": row[column] if column else None, "step": step.noun, "start": cut.start, "end": cut.end}
        yield keys | {name: row[name] for name in MEASURES}


def compared(current: Row, previous: Row, is_like_for_like: bool) -> Row:
    line = current | {f"previous_{name}": previous.get(name) for name in COMPARED}
    if None not in (current.get("efficiency"), previous.get("efficiency")):
        line["efficiency_change"] = current["efficiency"] - previous["efficiency"]
    for name in ("bytes", "throughput") if is_like_for_like else ():
        if current.get(name) is not None and previous.get(name):
            line[f"{name}_change"] = float(current[name]) / float(previous[name]) - 1
    return line


def attempts(line: Row, prefix: str = "") -> int:
    return int((line[f"{prefix}succeeded"] or 0) + (line[f"{prefix}failed"] or 0))
