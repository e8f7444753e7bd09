"""SQL that gives what a format-1 store holds the values that today's feeds would have given it.

Each mapping goes from a column to its new value, and reads only the row's old columns. Rows that differed may become
equal, so records must then be deduplicated, and rollups summed again.
"""

from ..core.sql import let_sql
from ..topology.sites import UNKNOWN
from ..transfers.error_patterns import pattern_sql
from . import fts, labels
from .privacy import clean_url, scrub

_IS_FTS = f"technology = '{fts.TECHNOLOGY}'"
_FTS_KEYS = ("coalesce(job_id, '')", "coalesce(file_id, '')", "epoch_ms(start)", 'epoch_ms("end")')


def _endpoint(name: str) -> str:
    """Returns SQL for an endpoint as it is stored today.

    Format 1 kept an IPv6 address as it was written, and made `node1.node1` of a client that had no domain.
    """
    return f"""CASE
        WHEN contains({name}, ':') AND NOT contains({name}, '/') THEN {labels.host(name)}
        WHEN string_split({name}, '.') = [split_part({name}, '.', 1), split_part({name}, '.', 1)] THEN '{UNKNOWN}'
        ELSE {name}
    END"""


def _record_end(end: str, column: str) -> str:
    """Returns SQL for the endpoint of a record's end.

    Format 1 took the user's name for the host where a URL's password held a slash.
    """
    of_url = let_sql("cleaned", clean_url(f"{end}_url"), labels.host("cleaned"))
    return f"if({_IS_FTS} AND contains({end}_url, '@'), {labels.label(of_url)}, {_endpoint(f'{end}_{column}')})"


def _url(url: str) -> str:
    """Returns SQL for a cleaned URL.

    A storage's URL was put together from a server and a path, in which # starts no fragment.
    """
    return f"if({_IS_FTS}, {clean_url(url)}, 'root://' || {clean_url(f'substr({url}, 8)')})"


def _old_id(server: str) -> str:
    job, file, start_ms, end_ms = _FTS_KEYS
    keys = f"{server}, {job}, {file}, coalesce({start_ms}, 0), {end_ms}, CASE WHEN file_id IS NULL THEN dst_url END"
    return f"md5_number_lower(concat_ws('|', 'fts', {keys}))"


def _new_id() -> str:
    """Returns SQL for a record's id as it is computed today.

    Format 1 told an instance's letter cases and implausible starts apart, and did not tell apart the sources of
    messages without ids.
    """
    # `instance` came from the command line, and is no part of the identity, where the message named none.
    server = f"if(instance = '{UNKNOWN}' OR id = {_old_id(repr(''))}, '', instance)"
    details = f"{_record_end('src', 'host')}, {_record_end('dst', 'host')}, {clean_url('src_url')}"
    identity = fts.identity(server, *_FTS_KEYS, details=f"{details}, {clean_url('dst_url')}, succeeded > 0")
    differs = f"file_id IS NULL OR start IS NULL OR instance != lower(instance) AND id = {_old_id('instance')}"
    return f"CASE WHEN {_IS_FTS} AND ({differs}) THEN md5_number_lower({identity}) ELSE id END"


LABELS = {
    "vo": labels.label(labels.vo("vo")),
    "activity": labels.activity("activity"),
    "instance": labels.label(labels.instance("instance")),
}
AGGREGATED_ROWS = LABELS | {end: labels.site(end) for end in ("src", "dst")}
# For the rollups of records.
ENDPOINTS = {name: _endpoint(name) for name in ("src_endpoint", "dst_endpoint")}
RECORDS = {
    "id": _new_id(),
    **LABELS,
    **{f"{end}_{column}": _record_end(end, column) for end in ("src", "dst") for column in ("host", "endpoint")},
    **{name: _url(name) for name in ("src_url", "dst_url")},
    **{name: labels.code(name) for name in ("job_id", "file_id", "error_scope")},
    "error": scrub("error"),
}
# Columns that format 1 lacks, as far as its records tell.
ADDED_TO_RECORDS = {
    "protocol": labels.label(labels.protocol(f"CASE WHEN {_IS_FTS} THEN split_part(dst_url, '://', 1) END")),
    "size": f"CASE WHEN {_IS_FTS} AND succeeded > 0 THEN bytes END",
}
# For the error rollups of pruned days. A pattern is made anew from its sample, and keeps the side that it opens with.
ERRORS = {
    "pattern": let_sql("cleaned", scrub("sample"), pattern_sql("cleaned", "split_part(pattern, ' ', 1)")),
    "sample": scrub("sample"),
}
