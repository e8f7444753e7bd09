"""The raw record that every feed of transfers ends in."""

from ..transfers.schema import COUNTS
from ..transfers.write import records
from . import labels

_DETAILS = ("job_id", "file_id", "src_url", "dst_url", "error", "error_scope")


def columns(identity: str, start_ms: str, end_ms: str, technology: str, src: str, dst: str, **given: str) -> str:
    """A select list for `records.TARGET`, from SQL for each value but `technology`.

    `identity` is text that names the record. `given` may have `instance`, `vo`, `activity`, each count, `bytes`,
    the details of an attempt, `simulated`, and `src_endpoint` and `dst_endpoint` where hosts are too many to keep
    apart. Texts must be free of DNs already.
    """
    rest = {
        "instance": ("VARCHAR", labels.label(labels.instance("$instance"))),
        "vo": ("VARCHAR", labels.label(labels.vo("$vo"))),
        "activity": ("VARCHAR", labels.label("NULL")),
        "src_host": ("VARCHAR", src),
        "dst_host": ("VARCHAR", dst),
        "src_endpoint": ("VARCHAR", src),
        "dst_endpoint": ("VARCHAR", dst),
        **dict.fromkeys(COUNTS, ("INTEGER", "0")),
        "bytes": ("BIGINT", "0"),
        **dict.fromkeys(_DETAILS, ("VARCHAR", "NULL")),
        "simulated": ("BOOLEAN", "false"),
    }
    if strangers := given.keys() - rest.keys():
        raise TypeError(f"A record has no {min(strangers)}. It has {', '.join(rest)}.")
    typed = (f"({given.get(name, default)})::{kind} AS {name}" for name, (kind, default) in rest.items())
    return f"""
        md5_number_lower({identity}) AS id, {records.span_columns(start_ms, end_ms)}, '{technology}' AS technology,
        {", ".join(typed)}"""
