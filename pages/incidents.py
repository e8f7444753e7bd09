"""The ledger of incidents, one incident, the replicas that keep failing, and the Overview's panel of incidents."""

from dash import html

from components.controls import csv_link, select, transfer_filter_bar
from components.figures import graph
from components.page import frame, icon, panel
from components.ticket import copy_button
from pages.places import failure_panels, verdict_banner

STATES = {
    "any": "Any state",
    "open": "Ongoing",
    "ongoing": "Needs someone",
    "known": "Reported or in downtime",
    "over": "Over",
}
_KINDS = {
    "any": "Any kind",
    "site": "Sites",
    "link": "Links",
    "instance": "FTS servers",
    "everywhere": "Everywhere",
    "files": "Files",
    "slow": "Slow",
    "silence": "Silences",
}
_DECLARE = 'rucio replica state update bad --reason "Missing or corrupt" --as-file bad-files.txt'


def overview_panel() -> html.Section:
    return panel(
        ["Incidents", html.Span(id="incidents-tally", className="aside")],
        html.Div(html.Div("Weighing the evidence…", className="nothing"), id="incidents", tabIndex=0),
        actions=[html.Button([icon("clipboard"), "Copy handover"], id="handover", className="button quiet")],
        kind="suspects third",
    )


def ledger_layout() -> html.Div:
    return frame(
        "incidents",
        "Incidents",
        transfer_filter_bar(),
        panel(
            ["Worst first", html.Span(id="ledger-tally", className="aside")],
            html.Div(id="ledger-timeline"),
            html.Div(id="ledger-list"),
            actions=[
                select("state", "State", STATES),
                select("kind", "Kind", _KINDS),
                csv_link("ledger-csv"),
            ],
        ),
        actions=[html.A([icon("file-earmark-x"), "Bad files"], id="ledger-files", className="button")],
    )


def incident_layout() -> html.Div:
    charts = {"own": "Its traffic", "rest": "Beside it"}
    return frame(
        "incident",
        "Incident",
        None,
        verdict_banner("incident"),
        *(
            panel(
                [title, html.Span(id=f"incident-{name}-filters", className="aside")],
                graph(f"incident-{name}"),
                kind="half",
            )
            for name, title in charts.items()
        ),
        panel("History", html.Div(id="incident-history"), kind="half"),
        panel("Earlier occurrences", html.Div(id="incident-earlier"), kind="half"),
        *failure_panels("incident"),
        panel("Ticket text", html.Pre(id="incident-text", tabIndex=0)),
        actions=[copy_button("incident-ticket")],
    )


def bad_files_layout() -> html.Div:
    actions = [
        html.Div(id="files-pager", className="pager"),
        select("lost", "Show", {"false": "All that keep failing", "true": "Only the lost"}),
        csv_link("files-csv"),
    ]
    advice = (
        "The list holds only the lost ones: missing or corrupt, and not read since. Check a few on the "
        "storage first, since Rucio deletes a bad replica, and a file that has no other is lost for good. Then run:"
    )
    return frame(
        "bad-files",
        "Bad files",
        transfer_filter_bar(),
        panel(
            "Declaring them bad",
            html.P([advice, html.Code(_DECLARE, className="command")]),
            actions=[csv_link("files-list", "List for Rucio")],
        ),
        panel("Replicas that keep failing", html.Div(id="files-table"), actions=actions),
    )
