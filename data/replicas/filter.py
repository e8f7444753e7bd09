"""Parses the names that users give, and turns a query's filters into SQL over the catalogue."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

import pyarrow as pa
from pydantic import Field, field_validator

from ..core.parsing import parse_count
from ..core.sql import Sql
from ..query.query import Query
from ..store.reader import Reader
from .catalogue import ON_DISK, STATUSES, with_tables

SUFFIX = "%(select|reject)(Run|EventSequence|ConfigKey|CondAlias|EventId)="
# An index must be able to tell a site from the next one, from a comment and from a file's number.
SITE_FAULTS = {
    r"[,\x00-\x1f\x7f]": "has a comma or a control character: give each site a row of its own",
    r"(^|\s)(#|[0-9]{4,}(\s|$))": "has a word that an index would take for a comment or the number of a file",
}
SQUEEZED_STATUSES = {status.replace(" ", ""): status for status in STATUSES}


def logical_name(name: str) -> str:
    """Returns a collection's name without the suffixes that pick some of its events."""
    return re.split(SUFFIX, name, maxsplit=1)[0]


def parse_status(text: str) -> str:
    """Reads a status, such as `Backed-Up`, `backed_up` or `backedup`. Raises `ValueError`."""
    try:
        return SQUEEZED_STATUSES[re.sub(r"[\s_-]", "", text.lower())]
    except KeyError:
        raise ValueError(f"{text!r} is no status. There are {', '.join(STATUSES)}.") from None


def parse_site(text: str) -> str:
    for pattern, fault in {"^$": "is blank", **SITE_FAULTS}.items():
        if re.search(pattern, text.strip()):
            raise ValueError(f"the site {text!r} {fault}")
    return text.strip()


def parse_event_count(text: str) -> int:
    """Reads a count such as 100000, 100,000, 1e5 or 100k. Raises `ValueError`."""
    scaled = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([kKM])", text.strip())
    if number := parse_count(f"{scaled[1]}e{6 if scaled[2] == 'M' else 3}" if scaled else text):
        return number
    raise ValueError("must be 1 or more")


LABELS = {
    "stream": "Stream",
    "period": "Period",
    "release": "Release",
    "tag": "Tag",
    "quality": "Quality",
    "condalias": "Conditions",
    "kind": "Kind",
    "input_release": "Input release",
    "subfederation": "Subfederation",
}
Names = tuple[str, ...]
COPIES = "(CASE WHEN sites = '' THEN 0 ELSE strlen(sites) - strlen(replace(sites, ',', '')) + 1 END)"
_RUNS = re.compile(r"([0-9]{1,18})?\s*(-|\.\.|:|–)?\s*([0-9]{1,18})?")


class CatalogueQuery(Query):
    hide_paths: bool = Field(False, description="Replace names that are paths by a digest, as a public server does.")

    def for_public(self) -> Self:
        return self.model_copy(update={"hide_paths": True})


class CollectionFilter(CatalogueQuery):
    """Values of one filter are alternatives, in any case, and may be repeated or separated by commas."""

    FILTERS: ClassVar = {
        **LABELS,
        "run": "Run",
        "site": "Site",
        "filesystem": "File system",
        "collection": "Collection",
        "q": "Name",
        "copies": "Copies",
    }
    PUBLIC = (*LABELS, "collection", "q", "run", "site", "sites", "copies", "status", "prefer")

    collection: Names = Field((), description="Exact names. A %select suffix is passed over.")
    q: tuple[Annotated[str, Field(max_length=2000)], ...] = Field(
        (), max_length=20, description="Text in the name, in any case; * stands for anything."
    )
    stream: Names = ()
    run: Names = Field((), description="A run, or a range with both ends included: 100-200, 100- or -200.")
    period: Names = Field((), description="The data period, such as Run2 or SP4.")
    release: Names = ()
    tag: Names = ()
    quality: Names = ()
    condalias: Names = Field((), description="The condition alias.")
    kind: Names = Field((), description="Such as micro, mini or pointer. non-pointer is any kind but pointer.")
    input_release: Names = ()
    subfederation: Names = ()
    site: Names = ()
    filesystem: Names = ()
    copies: tuple[Annotated[str, Field(pattern=r"^[0-9]{1,4}$")], ...] = Field(
        (), description="How many sites have it on disk."
    )

    @field_validator("run")
    @classmethod
    def _check_runs(cls, values: Names) -> Names:
        _run_ranges(values)
        return values

    def select(self, reader: Reader, sql: str | Sql, /, **values: Any) -> pa.Table:
        """Runs SQL that reads the catalogue's tables. `$matches` in it stands for `matches`."""
        return reader.table(with_tables(reader.snapshot, sql, self.hide_paths, matches=self.matches(), **values))

    def matches(self) -> Sql:
        """Selects the collections that match. A site or file system must have them on disk."""
        tests = [self.name_test(), self.metadata_test(), self.holders_test()]
        if self.filesystem:
            copies = f"collection IN (SELECT collection FROM copies WHERE {ON_DISK} AND $name AND $place)"
            tests.append(Sql(copies, name=self.name_test(), place=self.place_test()))
        return Sql("FROM held WHERE $tests", tests=Sql.join("AND", tests))

    def holders_test(self) -> Sql:
        """Returns the condition on `sites`: where a collection is on disk, and in how many copies."""
        holders = "|".join(_escape_regex(site) for site in split_values(self.site) if site and "," not in site)
        at_site = "regexp_matches(sites, $holder)" if self.site and not self.filesystem else "true"
        return Sql(f"{at_site} AND $copies", holder=f"(?i)(^|,)({holders or ','})(,|$)", copies=self._copies_test())

    def name_test(self) -> Sql:
        """Returns the condition on `collection`."""
        tests = [Sql("true")]
        if wanted := sorted({logical_name(name) for name in self.collection}):
            # The bounds let DuckDB skip all but one row group for a single name.
            tests.append(Sql("collection BETWEEN $first AND $last", first=wanted[0], last=wanted[-1]))
            # As one text: DuckDB takes a second to bind a list of ten thousand.
            listed = "\n".join(name for name in wanted if "\n" not in name)
            tests.append(Sql("collection IN (SELECT unnest(string_split($names, chr(10))))", names=listed))
        if self.q:
            pattern = "|".join(".*".join(map(_escape_regex, text.split("*"))) for text in self.q)
            tests.append(Sql("regexp_matches(collection, $pattern)", pattern=f"(?i){pattern}"))
        return Sql.join("AND", tests)

    def metadata_test(self) -> Sql:
        """Returns the condition on a collection's metadata and its number of copies."""
        tests = [self._copies_test(), *self._label_tests(name for name in LABELS if name != "kind")]
        if kinds := split_values(self.kind):
            others = " OR kind IS DISTINCT FROM 'pointer'" if "non-pointer" in kinds else ""
            tests.append(Sql(f"kind IN $kinds{others}", kinds=kinds))
        if ranges := _run_ranges(self.run):
            tests.append(Sql.join("OR", (Sql("run BETWEEN $a AND $b", a=first, b=last) for first, last in ranges)))
        return Sql.join("AND", tests)

    def place_test(self) -> Sql:
        """Returns the condition on a replica's site and file system."""
        return Sql.join("AND", [*self._label_tests(("site", "filesystem")), "site NOT IN $silent::VARCHAR[]"])

    def _copies_test(self) -> Sql:
        return Sql(f"{COPIES} IN $counts" if self.copies else "true", counts=[int(count) for count in self.copies])

    def _label_tests(self, names: Iterable[str]) -> list[Sql]:
        wanted = {name: split_values(getattr(self, name)) for name in names}
        return [Sql(f"lower({name}) IN $values", values=values) for name, values in wanted.items() if values]


def _escape_regex(text: str) -> str:
    """Escapes text for DuckDB's regular expressions, which refuse the escaped blank that `re.escape` writes."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", text)


def split_values(values: Names) -> list[str]:
    """Returns each value in lower case, both whole and split at commas, since a name may have them."""
    return sorted({part.strip().lower() for value in values for part in (value, *value.split(","))})


def _run_ranges(values: Names) -> list[tuple[int, int]]:
    ranges = []
    for text in (part.strip() for value in values for part in value.split(",")):
        found = _RUNS.fullmatch(text)
        if not found or not (found[1] or found[3]) or (found[3] and not found[2]):
            raise ValueError(f"{text!r} is not a run, or a range such as 100-200")
        first, last = int(found[1] or 0), int(found[3] or (10**18 if found[2] else found[1]))
        if first > last:
            raise ValueError(f"the range {text} ends before it begins")
        ranges.append((first, last))
    if len(ranges) > 200:
        raise ValueError("give at most 200 runs or ranges")
    return ranges
