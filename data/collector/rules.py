"""A source's filters and labels, as the options of a load."""

import re
from collections.abc import Sequence
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from ..core.settings.collect import Rules
from ..feeds.feed import Feed
from ..ingest.load import Options

_SOURCE, _DESTINATION = ("src_host", "src_endpoint"), ("dst_host", "dst_endpoint")
_COLUMNS = {"src_host": _SOURCE, "dst_host": _DESTINATION, "host": _SOURCE + _DESTINATION}


def options(rules: Rules, feeds: Sequence[Feed]) -> Options:
    keep = partial(_kept, rules) if rules.only or rules.never else None
    return Options(feeds, vo=rules.vo, instance=rules.instance, keep=keep)


def _kept(rules: Rules, rows: pa.Table) -> pa.Table:
    """A filter leaves alone the records that lack its field: `vo` does not empty a feed of pipelines."""
    for patterns, wanted in ((rules.only, True), (rules.never, False)):
        for field, choices in patterns.items():
            if columns := [name for name in _COLUMNS.get(field, (field,)) if name in rows.column_names]:
                matches = reduce(pc.or_kleene, (_matches(rows[name], choices) for name in columns))
                rows = rows.filter(pc.equal(matches, wanted).fill_null(True))
    return rows


def _matches(column: pa.ChunkedArray, choices: list[str]) -> pa.ChunkedArray:
    either = "|".join(".*".join(map(re.escape, choice.strip().split("*"))) for choice in choices)
    return pc.match_substring_regex(column.cast(pa.string()), f"^(?:{either})$", ignore_case=True)
