"""The columns that a kind of table has, and the other names by which people know them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ColumnSpec:
    """The header must have a required column, and a blank in it rejects the row unless `blank_ok`."""

    name: str
    type: Literal["text", "count", "time"] = "text"
    required: bool = False
    blank_ok: bool = False


@dataclass(frozen=True)
class TableSpec:
    name: str
    columns: tuple[ColumnSpec, ...]
    # Set for a table whose required columns are so common that unrelated tables have them too. These are the
    # further columns that it may have and ignore. With any other, it is read only if `--as` names it, or if
    # it has one of the optional columns in `signs`, and the others hold no numbers.
    companions: tuple[str, ...] | None = None
    signs: tuple[str, ...] = ()
    # Columns that make a figure together, so that a note warns when a table has only some of them.
    together: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """Returns its name for `ingest --as`."""
        return self.name.replace(" ", "-")


def _time(words: str) -> str:
    return f"(period|window|interval|bin|downtime|run|date|time)?({words})(at|on|date|time|datetime|timestamp|ts)?"


def _count(words: str) -> str:
    things = "(files?|transfers?|attempts?|copies|requests?)?"
    return f"(n|nb|nr|no|num|number|count|total|sum)?(of)?{things}({words}){things}(count|total|sum)?"


# For each column of any table, a regular expression for its other names, in lower case and without blanks or
# punctuation. A column's own name always wins over these.
SYNONYMS = {
    "start": _time("start|starts|started|begin|begins|began|from"),
    "end": _time("end|ends|ended|finish|finished|stop|stopped|until|to|completed"),
    "src": "(src|source|origin)(site|se|host|endpoint)?(name)?|from(site)?|sender",
    "dst": "(dst|dest|destination|target)(site|se|host|endpoint)?(name)?|to(site)?|receiver",
    "bytes": "(n|num|total|sum)?(transfer|transferr?ed|file|data)?(bytes|size|volume)((in)?bytes|b|transferr?ed)?",
    "succeeded": _count("succeeded|success|successes|successful|successfull|ok|good|passed|done|finished|completed"),
    "failed": _count("failed|fail|fails|failure|failures|errors|errored|unsuccessful|nok|notok|bad")
    + "|(n|nb|num)error|errorcount",  # `Error` alone is usually a message.
    "aborted": _count("aborted|aborts|cancell?ed"),
    "vo": "voname|experiment|virtualorgani[sz]ation",
    "instance": "ftsserver|ftsinstance|instancename",
    "auth": "authentication|authmethod",
    "ip_version": "ipver|ipv",
    "src_rse": "sourcerse",
    "dst_rse": "(dest|destination)rse",
    "src_media": "sourcemedia",
    "dst_media": "(dest|destination)media",
    "site": "sitename|rcsite",
    "hosts": "host|hostnames?|endpoints?|domains?",
    "host": "hostname|endpoint",
    "service": "servicetype",
    "networks": "network|subnets?|cidrs?",
    "tier": "tierlevel",
    "country": "countryname",
    "description": "reason|comments?|notes?|summary|details",
    "pipeline": "(pipeline|dag|workflow|flow)(id|name)?",
    "run_id": "run|(dag|pipeline|workflow|flow)run(id)?|executionid",
    "status": "(run|replica)?(state|status)|result|outcome",
    "cause": "error|errormessage|(failure)?reason",
    "collection": "collectionname",
    "events": "(n|num|numberof|total)events|eventcount",
}
