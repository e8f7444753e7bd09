"""Thin wiring: the URL in, queries to the source, components out."""

import logging

from dash import Dash, set_props

from callbacks import errors, health, link, listings, overview, pipelines, replicas, reports, shell, site, wall
from data.core.settings import Settings
from data.query.source import Source
from pages.shell import layout

# Listing a page here gives it its address, and its place in the header.
SCREENS = (
    overview.SCREEN,
    listings.LINKS,
    errors.SCREEN,
    listings.ATTEMPTS,
    link.SCREEN,
    site.SCREEN,
    reports.SCREEN,
    pipelines.SCREEN,
    replicas.SCREEN,
    health.SCREEN,
    wall.SCREEN,
)


def register(app: Dash, source: Source, settings: Settings) -> None:
    pages = [screen.page for screen in SCREENS]
    app.layout = layout(pages, settings.views)
    shell.register(app, source, pages)
    for screen in SCREENS:
        for drawing in screen.drawings:
            drawing.register(app, source)
        if screen.register:
            screen.register(app, source, settings)


def show_failure(error: Exception) -> None:
    """Left alone, Dash would keep showing the old figures as if they were current."""
    logging.getLogger("gridboard").error("A page could not be drawn", exc_info=error)
    set_props(
        "failure",
        {"children": "This page could not be updated, so its figures are old. The server's log says why."},
    )
