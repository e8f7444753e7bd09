"""The select list with which every feed of transfers ends."""

from ..transfers.schema import RECORD
from ..transfers.write import records
from . import labels


def columns(identity: str, start_ms: str, end_ms: str, technology: str, src: str, dst: str, **given: str) -> str:
    """Returns a select list for `records.TARGET`. Each argument but `technology` is SQL.

    `identity` is text that identifies the record, and `src` and `dst` are its hosts. `given` may have any field of the
    schema. A field that is left out or NULL gets its default. Texts must have been cleaned by `privacy` or `labels`.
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
    typed = (f'coalesce(({values[f.name]})::{f.type}, {f.default_sql}) AS "{f.name}"' for f in RECORD)
    return f"md5_number_lower({identity}) AS id, {records.span_columns(start_ms, end_ms)}, {', '.join(typed)}"
