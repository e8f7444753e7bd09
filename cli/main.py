"""The `gridboard` command and its list of subcommands."""

import sys
from typing import Annotated

import typer

from cli import collect, load, notify, operate, query, remove, replicas, report, serve, simulate
from cli.options import StoreOption
from cli.terminal import tell
from data.core.errors import GridboardError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
# In the order of the help: viewing, ingest, admin, removal.
for command in (
    *(serve.demo, serve.serve, query.query, report.report),
    *(load.ingest, load.topology, collect.collect, simulate.simulate),
    *(operate.init, operate.doctor, operate.probe, notify.notify, operate.backup),
    *(operate.aside, remove.loads, remove.withdraw, remove.prune, load.rebuild),
):
    app.command()(command)
app.add_typer(replicas.GROUP, name="replicas")


@app.callback(invoke_without_command=True)
def default(
    context: typer.Context,
    store: StoreOption = None,
    host: serve.Host = None,
    port: serve.Port = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Gridboard shows how data moves across the LHC computing grid.

    With no command it serves the configured store, or the demo if there is none.
    """
    if version:
        print(_version())
        raise typer.Exit
    if context.invoked_subcommand is None:
        serve.serve_or_demo(store, host, port)
    elif store or host or port:
        raise GridboardError(f"Put the options after the command: gridboard {context.invoked_subcommand} --...")


def _version() -> str:
    from importlib import metadata

    try:
        return f"gridboard {metadata.version('gridboard')}"
    except metadata.PackageNotFoundError:
        return "gridboard, from a checkout"


def run() -> None:
    try:
        app(prog_name="gridboard")
    except GridboardError as error:
        print(f"gridboard: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # a full disk or a missing permission, wherever it strikes
        tell(": ".join(str(part) for part in ("gridboard", error.filename, error.strerror or error) if part))
        sys.exit(2)
