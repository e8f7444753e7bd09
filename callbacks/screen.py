"""A page together with what brings it to life."""

from collections.abc import Callable
from dataclasses import dataclass

from dash import Dash

from callbacks.drawing import Drawing
from components.page import Page
from data.core.settings import Settings
from data.query.source import Source


@dataclass(frozen=True)
class Screen:
    page: Page
    drawings: tuple[Drawing, ...] = ()
    # For downloads, other callbacks, and drawings that need the settings.
    register: Callable[[Dash, Source, Settings], None] | None = None
