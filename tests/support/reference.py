"""The figures of docs/figures.md in plain Python: no rollups, no SQL, every record against every bin."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from tests.support.messages import message

MS = timedelta(milliseconds=1)
MEASURES = ("succeeded", "failed", "aborted", "bytes", "active")
_COUNTED_AS = {"Ok": "succeeded", "Error": "failed", "Abort": "aborted"}


@dataclass(frozen=True)
class Attempt:
    number: int
    start: datetime
    end: datetime
    size: int
    state: str
    vo: str
    src: str
    dst: str

    def message(self):
        names = {"job_id": "job", "file_id": self.number, "vo": self.vo}
        urls = {"src_url": f"davs://{self.src}/file", "dst_url": f"davs://{self.dst}/file"}
        return message(self.end, self.start, self.size, self.state, **names, **urls)

    def figures(self, start, end):
        first = self.start if timedelta(0) <= self.end - self.start <= timedelta(hours=48) else self.end
        if not (first < end and self.end >= start):
            return None
        moved = share(self.size, first, self.end, start, end) if self.state == "Ok" else 0
        return {_COUNTED_AS[self.state]: int(self.end < end), "bytes": moved, "active": 1}


@dataclass(frozen=True)
class Row:
    """Aggregated elsewhere."""

    start: datetime
    end: datetime
    size: int
    succeeded: int
    vo: str
    src: str
    dst: str

    def figures(self, start, end):
        if not (self.start < end and self.end > start):
            return None
        return {
            "succeeded": self.succeeded * (self.end <= end),
            "bytes": share(self.size, self.start, self.end, start, end),
        }


def as_csv(rows):
    lines = (
        f"{row.start.isoformat()},{row.end.isoformat()},{row.src},{row.dst},{row.size},{row.succeeded},{row.vo}"
        for row in rows
    )
    return "start,end,src,dst,bytes,succeeded,vo,technology,instance\n" + "".join(
        f"{line},fts,fts.example\n" for line in lines
    )


def share(size, first, last, start, end):
    if first == last:
        return size

    def until(time):
        return size * ((min(max(time, first), last) - first) // MS) // ((last - first) // MS)

    return until(end) - until(start)


def floor(time, bin):
    midnight = time.replace(hour=0, minute=0, second=0, microsecond=0)
    return {
        "10m": midnight.replace(hour=time.hour, minute=time.minute // 10 * 10),
        "1h": midnight.replace(hour=time.hour),
        "1d": midnight,
        "1w": midnight - timedelta(days=time.weekday()),
        "1mo": midnight.replace(day=1),
    }[bin]


def counted(attempts, files):
    """Returns the records that count, after these attempts in any order and these files of rows in this order."""
    latest = {}
    for rows in files:
        sums = defaultdict(Counter)
        for row in set(rows):
            sums[row.start, row.end, row.vo, row.src, row.dst].update(size=row.size, succeeded=row.succeeded)
        latest |= sums
    rows = [Row(start, end, s["size"], s["succeeded"], *labels) for (start, end, *labels), s in latest.items()]
    counting = list(set(attempts))
    for row in sorted(rows, key=lambda row: row.end - row.start):
        finer = Counter()
        for other in counting:
            if (other.vo, other.src, other.dst) == (row.vo, row.src, row.dst):
                finer.update(other.figures(row.start, row.end))
        rest = replace(
            row, size=max(row.size - finer["bytes"], 0), succeeded=max(row.succeeded - finer["succeeded"], 0)
        )
        if rest.size or rest.succeeded:
            counting.append(rest)
    return counting


def figures(records, start, end, bin, by):
    """Measures by the bin's start (or None) and the values of `by`."""
    bins = {}
    for step in range((end - start) // timedelta(minutes=10)):
        time = start + step * timedelta(minutes=10)
        name = bin and floor(time, bin)
        bins[name] = (bins.get(name, (time,))[0], time + timedelta(minutes=10))
    sums = defaultdict(Counter)
    for name, edges in bins.items():
        for record in records:
            if found := record.figures(*edges):
                sums[name, *(getattr(record, label) for label in by)].update(found)
    return {key: tuple(found[measure] for measure in MEASURES) for key, found in sums.items()}
