"""The record that every feed of transfers ends in."""

from ..transfers.schema import RECORD
from ..transfers.write import records
from . import labels


def columns(identity: str, start_ms: str, end_ms: str, technology: str, src: str, dst: str, **given: str) -> str:
    """Returns a select list for `records.TARGET`, from SQL for each value but `technology`.

    `identity` is text that names the record, and `src` and `dst` are its hosts. `given` may have any field of the
    schema; the others get their defaults. Texts must be scrubbed already.
    """
    defaults = {field.name: field.default_sql for field in RECORD} | {
        "technology": f"'{technology}'",
        "instance": labels.label(labels.instance("$instance")),
        "vo": labels.label(labels.vo("$vo")),
        **dict.fromkeys(("src_host", "src_endpoint"), src),
        **dict.fromkeys(("dst_host", "dst_endpoint"), dst),
    }
    if unknown := given.keys() - defaults.keys():
        raise TypeError(f"A record has no {min(unknown)}. It has {', '.join(defaults)}.")
    values = defaults | given
    typed = (f'({values[field.name]})::{field.type} AS "{field.name}"' for field in RECORD)
    return f"md5_number_lower({identity}) AS id, {records.span_columns(start_ms, end_ms)}, {', '.join(typed)}"
