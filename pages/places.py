"""The pages of one link and of one site."""

from dash import html

from components.controls import csv_link, transfer_filter_bar
from components.figures import graph
from components.page import frame, panel
from components.ticket import copy_button


def failure_panels(name: str) -> list[html.Section]:
    every = html.A("See all", id=f"{name}-all", className="button quiet")
    return [
        panel("Errors", html.Div(id=f"{name}-errors"), actions=[csv_link(f"{name}-errors-csv")]),
        panel(
            "Latest failed attempts",
            html.Div(id=f"{name}-attempts"),
            actions=[every, csv_link(f"{name}-csv", "All as CSV")],
        ),
    ]


def verdict_banner(name: str) -> html.Div:
    return html.Div(html.Section("Weighing the evidence…", className="verdict incident"), id=f"{name}-verdict")


def link_layout() -> html.Div:
    return frame(
        "link",
        "Link",
        transfer_filter_bar(main=("src", "dst", "vo")),
        verdict_banner("link"),
        panel("Against both ends’ other links", html.Div(id="link-comparison"), kind="half"),
        html.Div(id="link-tiles", className="tiles half"),
        panel("Successes and failures", graph("link-outcomes"), kind="half"),
        panel("Throughput", graph("link-throughput"), kind="half"),
        *failure_panels("link"),
        actions=[copy_button("link-ticket")],
    )


def site_layout() -> html.Div:
    directions = {"in": "Inbound", "out": "Outbound"}
    return frame(
        "site",
        "Site",
        transfer_filter_bar(),
        verdict_banner("site"),
        *(
            panel([title, html.Span(id=f"site-{way}-totals", className="aside")], graph(f"site-{way}"), kind="half")
            for way, title in directions.items()
        ),
        panel(
            "Sources, most failures first",
            html.Div(id="site-in-peers"),
            actions=[html.A("See all", id="site-in-all", className="button quiet"), csv_link("site-in-csv")],
            kind="half",
        ),
        panel(
            "Destinations, most failures first",
            html.Div(id="site-out-peers"),
            actions=[html.A("See all", id="site-out-all", className="button quiet"), csv_link("site-out-csv")],
            kind="half",
        ),
        panel("By endpoint", html.Div(id="site-endpoints"), actions=[csv_link("site-endpoints-csv")], kind="half"),
        panel("By VO", html.Div(id="site-vos"), actions=[csv_link("site-vos-csv")], kind="half"),
        *failure_panels("site"),
        panel("Declared downtimes", html.Div(id="site-downtimes")),
        html.Div(id="site-storage", className="body"),
        actions=[html.A("Bad files", id="site-files", className="button quiet"), copy_button("site-ticket")],
    )
