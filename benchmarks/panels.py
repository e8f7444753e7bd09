"""Asks a server to render a panel as a browser does, without the browser."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx


@contextmanager
def panel_renderer(url: str, frame: str) -> Iterator[Callable[[str, str], httpx.Response]]:
    """Yields a function of a page's path and query string, which renders the `Panel` that has this frame."""
    with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        callbacks = http.get("/_dash-dependencies").json()
        callback = next(each for each in callbacks if f"{frame}-caption.children" in each["output"])
        outputs = [name.rpartition(".") for name in callback["output"].strip(".").split("...")]

        def render(path: str, search: str) -> httpx.Response:
            values = {"view": {"path": path, "search": search, "theme": "light"}}
            body = {
                "output": callback["output"],
                "outputs": [{"id": component, "property": attribute} for component, _, attribute in outputs],
                "inputs": [given | {"value": values.get(given["id"])} for given in callback["inputs"]],
                "changedPropIds": ["view.data"],
            }
            reply = http.post("/_dash-update-component", json=body).raise_for_status()
            assert reply.json()["response"][f"{frame}-body"]["hidden"] is False, reply.text[:1000]
            return reply

        yield render
