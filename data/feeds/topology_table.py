"""The topology table: sites, their hosts and networks, tier, country and other names."""

from ..topology import stored
from ..topology.sites import DETAILS, TYPED
from . import labels
from .feed import LOAD, TableFeed
from .table_spec import ColumnSpec, TableSpec

_SPEC = TableSpec(
    "topology",
    (
        ColumnSpec("site", required=True),
        ColumnSpec("hosts", required=True, blank_ok=True),
        *(ColumnSpec(name) for name in ("networks", *DETAILS, "other_names")),
    ),
)

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_GROUPS = "[0-9a-f]{1,4}(:[0-9a-f]{1,4})"
_IPV4 = rf"{_OCTET}(\.{_OCTET}){{3}}(/(3[0-2]|[12]?\d))?"
_IPV6 = rf"({_GROUPS}{{7}}|({_GROUPS}{{0,6}})?::({_GROUPS}{{0,6}})?)(/(12[0-8]|1[01]\d|[1-9]?\d))?"
_HOST = r"([\w-]+\.)*[a-z][\w-]*"
_BLANKS = "('-', '–', 'n/a', 'null', 'none')"


def _host_or_network(word: str) -> str:
    """Turns a URL or `*.domain` into a host. Any other word with a slash is checked later as a network."""
    is_address = f"regexp_matches({word}, '^[0-9a-f]*:[0-9a-f]*:|^[^:/]*/.')"
    return f"""CASE WHEN {is_address} THEN {word} ELSE {labels.host(f"ltrim({word}, '*.')")} END"""


def _unless_blank(column: str) -> str:
    return f"CASE WHEN lower({column}) NOT IN {_BLANKS} THEN {column} END"


_SQL = rf"""
    WITH words AS (
        SELECT *, regexp_extract_all(lower(concat_ws(' ', hosts, networks)), '[^\s\pZ,;|]+') AS words FROM rows
    ), sites AS (
        SELECT *, list_sort(list_distinct(
            [{_host_or_network("word")} FOR word IN words IF word NOT IN {_BLANKS}]
        )) AS names
        FROM words
    ), listed AS (
        SELECT n, site, unnest(names) AS name FROM sites
    ), clashes AS (
        SELECT name, string_agg(DISTINCT site, ' and ' ORDER BY site) AS owners
        FROM listed GROUP BY name HAVING count(DISTINCT lower(site)) > 1
    ), faults AS (
        SELECT n, min(CASE
            WHEN NOT regexp_full_match(name, '{_HOST}|{_IPV4}|{_IPV6}')
                OR len(regexp_extract_all(split_part(name, '/', 1), '[^:]+')) + contains(name, '::')::INTEGER > 8
                THEN 'hosts: ''' || name || ''' is not a host, a domain or a network such as 192.0.2.0/24'
            ELSE name || ' is listed under ' || owners
        END) AS fault
        FROM listed LEFT JOIN clashes USING (name) GROUP BY n
    )
    SELECT n,
        if(regexp_matches(site, '[\pL\pN]'), coalesce(fault, '{LOAD}'), 'site has no letter or digit') AS verdict,
        '{TYPED}' AS kind,
        site,
        coalesce(array_to_string(names, ' '), '') AS hosts,
        regexp_replace({_unless_blank("tier")}, '(?i)^(?:t(?:ier)?[ _-]*)?(\d)(?:[.,]0+)?(?:e\+?0+)?$', '\1') AS tier,
        {", ".join(f"{_unless_blank(name)} AS {name}" for name in DETAILS if name != "tier")},
        regexp_replace({_unless_blank("other_names")}, '[\s,;|]+', ' ', 'g') AS other_names
    FROM sites LEFT JOIN faults USING (n)"""

FEED = TableFeed("topology", stored.TARGET, _SPEC, _SQL)
