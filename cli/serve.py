"""Commands that serve the dashboard."""

import socket
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli.options import StoreOption, Upstream, folder_path, members, upgrade
from data.core.errors import GridboardError

if TYPE_CHECKING:
    from data.core.settings import Settings

Host = Annotated[str | None, typer.Option(metavar="ADDRESS", help="The address to listen on.  [default: 127.0.0.1]")]
Port = Annotated[int | None, typer.Option(metavar="N", help="The port to listen on.  [default: 8050]")]
Public = Annotated[
    bool, typer.Option("--public", help="Let anyone who can reach it read, without file paths or raw messages.")
]


def serve(
    store: StoreOption = None, host: Host = None, port: Port = None, upstream: Upstream = None, public: Public = False
) -> None:
    """Serve the dashboard and the API for a store or a federation."""
    settings = _settings(store=store, host=host, port=port, upstream=members(upstream, store), public=public or None)
    if settings.upstream:
        from data.client import open_source

        open_source(settings)  # a bad address is refused here, and not by each worker
        what = f"a federation of {', '.join(settings.upstream)}"
    else:
        from data.store import Store

        served = Store(settings.store_path())
        upgrade(served)
        if not served.snapshot().id:
            print(f"There is no store at {served.root} yet. `gridboard ingest` creates one.", file=sys.stderr)
        what = f"the store {served.root}"
    _run(settings, _listen(settings), what)


def demo(
    store: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", parser=folder_path, help="Where to keep the demo's own store.  [default: your cache]"
        ),
    ] = None,
    host: Host = None,
    port: Port = None,
    public: Public = False,
) -> None:
    """Serve a simulated grid that keeps moving. A configured store is left alone."""
    settings = _settings(demo_store=store, host=host, port=port, public=public or None)
    from data.simulation.demo import claim
    from data.store import Store

    upgrade(Store(settings.demo_store.expanduser()))
    listener, root = _listen(settings), claim(settings.demo_store.expanduser()).root
    # The feeder ends when this pipe closes, so it cannot outlive a server that was killed.
    _feeder = subprocess.Popen(
        [sys.executable, "-m", "cli.feeder", str(root)],
        stdin=subprocess.PIPE,
        cwd=Path(__file__).parent.parent,
        start_new_session=True,
    )
    _run(settings.model_copy(update={"store": root, "upstream": {}}), listener, "a simulated grid")


def serve_or_demo(store: Path | None, host: str | None, port: int | None) -> None:
    """Serves the configured store or federation, or the demo if there is neither."""
    settings = _settings(store=store)
    if settings.store or settings.upstream:
        serve(store, host, port)
    else:
        demo(None, host, port)


def _settings(**given: Any) -> "Settings":
    from data.core.settings import load_settings

    return load_settings(**given)


def _listen(settings: "Settings") -> socket.socket:
    if not (settings.is_loopback or settings.authenticates or settings.public):
        raise GridboardError(
            f"On {settings.host or 'every address'} other machines could read everything. Set GRIDBOARD_TOKEN "
            "(or identity_header, behind a single-sign-on proxy), or add --public."
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        raise GridboardError(
            f"Cannot listen on port {settings.port}: {reason}. Choose another --port or --host."
        ) from error


def _run(settings: "Settings", listener: socket.socket, what: str) -> None:
    from cli.gunicorn_server import GunicornServer

    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    print(f"Gridboard is serving {what} at http://{host}:{settings.port}/ (Ctrl+C stops it)", flush=True)
    GunicornServer(listener.detach(), settings).run()
