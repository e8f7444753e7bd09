"""Builds the Dash app. `python app.py` is the `gridboard` command, and `app:server` is for a WSGI server."""

from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dash import Dash
    from flask import Flask

    from data.core.settings import Settings
    from data.query.source import Source

ROOT = Path(__file__).parent


def create_app(source: "Source", settings: "Settings | None" = None) -> "Dash":
    """Builds the pages and the API for a source. With no settings they answer only this machine."""
    # Arrow imports pandas on first use, and Plotly's encoder could meet it half imported by another thread.
    import_module("pandas")
    from dash import Dash
    from flask import Flask

    import callbacks
    from api import access, routes, shift, web
    from data.core.settings import Settings
    from data.query.session import SIGNED_OUT_FOLDER

    settings = settings or Settings.model_construct()
    new_session = partial(source.session, settings, redact=settings.public and not settings.show_private)
    server = Flask(__name__, static_folder=None, template_folder="api/templates")
    access.register(server, settings, new_session().notes_path.with_name(SIGNED_OUT_FOLDER))
    routes.register(server, new_session)
    shift.register(server, new_session)
    routes.register_monitoring(server, new_session)
    web.register(server, new_session, ROOT)
    app = Dash(
        __name__,
        server=server,  # type: ignore[arg-type]  # Dash's annotation leaves out the Flask that it documents
        title="Gridboard",
        update_title=None,
        assets_folder=str(ROOT / "assets"),
        external_stylesheets=web.STYLESHEETS,
        # Only the open page is in the layout, so other pages' callbacks name components that are not.
        suppress_callback_exceptions=True,
        on_error=callbacks.show_failure,
    )
    # Relative addresses work under any URL prefix, with nothing to set. The constructor insists on a leading slash.
    app.config.unset_read_only(["requests_pathname_prefix"])
    app.config.requests_pathname_prefix = "./"
    app.index_string = app.index_string.replace("<html>", '<html lang="en">').replace(
        "{%favicon%}", '<link rel="icon" href="./assets/logo.svg">'
    )
    callbacks.register(app, new_session)
    access.add_security_headers(server, app.csp_hashes(), settings.embedded_in)
    return app


def create_server(settings: "Settings") -> "Flask":
    from data.client import open_source

    return create_app(open_source(settings, settings.query_seconds), settings).server


@cache
def _configured() -> "Flask":
    from data.core.settings import load_settings

    return create_server(load_settings())


def __getattr__(name: str) -> Any:
    """Builds `server` on first use, so that commands which serve nothing do not pay for importing Dash."""
    if name == "server":
        return _configured()
    raise AttributeError(name)


if __name__ == "__main__":
    from cli.start import main

    main()
