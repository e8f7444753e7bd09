"""The tables of links and of attempts."""

from typing import Any

from components import matrix, tables
from components.page import View
from components.tables import Column, Row
from data.query.result import Result

_OF_ONE_SITE = {"src", "dst", "src_endpoint", "dst_endpoint"}
LINK_COLUMNS = (
    Column("source", "Source", 120, grow=1),
    Column("destination", "Destination", 120, grow=1),
    Column("efficiency", "Efficiency", 100, is_number=True, loud_below=matrix.EFFICIENCY[-2].least),
    Column("succeeded", "Succeeded", 120, is_number=True),
    Column("failed", "Failed", is_number=True),
    Column("aborted", "Aborted", is_number=True),
    Column("bytes", "Volume", is_number=True),
    Column("throughput", "Throughput", 125, is_number=True),
)
ATTEMPT_COLUMNS = (
    Column("end", "Ended (UTC)", 160),
    Column("outcome", "Outcome", 100),
    Column("src", "Source", 150),
    Column("dst", "Destination", 150),
    Column("vo", "VO", 70),
    Column("bytes", "Size", 90, is_number=True),
    Column("error", "Error", 380, grow=2, wraps=True),
    Column("log_link", "Log", 80),
    Column("src_url", "Source URL", 260, grow=1),
    Column("dst_url", "Destination URL", 260, grow=1),
)


def link_rows(records: list[Row], source: str, destination: str, view: View) -> list[Row]:
    def behind(path: str, outcome: str | None = None) -> tables.Link:
        return lambda row: view.link(path, **{source: row[source], destination: row[destination]}, outcome=outcome)

    named = [record | {"source": record[source], "destination": record[destination]} for record in records]
    links: dict[str, Any] = {
        "efficiency": behind("/link" if {source, destination} <= _OF_ONE_SITE else "/"),
        **{
            end: lambda row, end=end: view.focus("/site", site=row[end])
            for end, dimension in (("source", source), ("destination", destination))
            if dimension in ("src", "dst")
        },
        **{name: behind("/attempts", name) for name in ("succeeded", "failed", "aborted")},
    }
    return tables.rows(named, LINK_COLUMNS, links, view.bits)


def attempt_rows(result: Result) -> list[Row]:
    records = [record | {"bytes": record["bytes"] or None} for record in result.records()]
    texts = {"log_link": lambda row: "FTS log" if row["log_link"] else ""}
    return tables.rows(records, ATTEMPT_COLUMNS, {"log_link": lambda row: row["log_link"]}, texts=texts)
