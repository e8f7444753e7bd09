"""Thin wiring: the URL in, queries to the source, components out."""

import logging

from dash import Dash, set_props

from callbacks import errors, health, link, listings, overview, pipelines, replicas, reports, shell, site, wall
from callbacks.page import register_panel
from data.query.session import SessionFactory
from pages.shell import layout, navigation_link

# Listing a page here gives it its address, and its place in the header.
PAGES = (
    overview.PAGE,
    listings.LINKS,
    errors.PAGE,
    listings.ATTEMPTS,
    link.PAGE,
    site.PAGE,
    reports.PAGE,
    pipelines.PAGE,
    replicas.PAGE,
    health.PAGE,
    wall.PAGE,
)


def register(app: Dash, new_session: SessionFactory) -> None:
    links = [navigation_link(page.path, page.title, page.feeds) for page in PAGES if page.in_navigation]
    app.layout = layout(links, new_session().settings.views)
    shell.register(app, new_session, PAGES)
    for page in PAGES:
        for panel in page.panels:
            register_panel(app, new_session, page.path, panel)
        if page.register:
            page.register(app, new_session)


def show_failure(error: Exception) -> None:
    """Left alone, Dash would keep showing the old figures as if they were current."""
    logging.getLogger("gridboard").error("A page could not be drawn", exc_info=error)
    set_props(
        "failure",
        {"children": "This page could not be updated, so its figures are old. The server's log says why."},
    )
