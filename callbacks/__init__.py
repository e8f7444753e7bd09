"""The callbacks of the pages. Each turns the URL into queries, and their results into components."""

import logging

from dash import Dash, set_props

from callbacks import (
    bad_files,
    health,
    incidents,
    link,
    listings,
    overview,
    pipelines,
    replicas,
    reports,
    shell,
    site,
    wall,
)
from callbacks.page import register_panel
from data.query.session import SessionFactory
from data.store.reader import ResultCache
from pages.shell import layout, navigation_link

# Listing a page here gives it its address, and its place in the header.
PAGES = (
    overview.PAGE,
    incidents.LEDGER,
    listings.LINKS,
    listings.ERRORS,
    listings.ATTEMPTS,
    link.PAGE,
    site.PAGE,
    incidents.INCIDENT,
    bad_files.PAGE,
    reports.PAGE,
    pipelines.PAGE,
    replicas.PAGE,
    health.PAGE,
    wall.PAGE,
)


def register(app: Dash, new_session: SessionFactory) -> None:
    settings = new_session().settings
    cache = ResultCache(settings.cache_mb)
    links = [navigation_link(page.path, page.title, page.feeds) for page in PAGES if page.in_navigation]
    app.layout = layout(links, settings.views)
    shell.register(app, new_session, cache, PAGES)
    for page in PAGES:
        for panel in page.panels:
            register_panel(app, new_session, cache, page.path, panel)
        if page.register:
            page.register(app, new_session)


def show_failure(error: Exception) -> None:
    """Logs a callback's error and shows a banner. Dash alone would keep the old figures as if they were current."""
    logging.getLogger("gridboard").error("A page could not be rendered", exc_info=error)
    set_props(
        "failure",
        {"children": "This page could not be updated, so its figures are old. The server's log says why."},
    )
