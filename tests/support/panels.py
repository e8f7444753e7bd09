"""Rendering a page's panels through Dash's own endpoint, as a browser does, but without one."""


def render_panels(client, path, search="", theme="light"):
    """Returns the JSON reply of each callback that the URL triggers and that belongs to this page."""
    values = {"view": {"path": path, "search": search, "theme": theme}}
    replies = []
    for callback in client.get("/_dash-dependencies").json:
        if callback["clientside_function"] or [given["id"] for given in callback["inputs"]] != ["view", "tick"]:
            continue
        outputs = [name.rpartition(".") for name in callback["output"].strip(".").split("...")]
        body = {
            "output": callback["output"],
            "outputs": [{"id": component, "property": name} for component, _, name in outputs],
            "inputs": [given | {"value": values.get(given["id"])} for given in callback["inputs"]],
            "changedPropIds": ["view.data"],
        }
        reply = client.post("/_dash-update-component", json=body)
        assert reply.status_code in (200, 204), reply.text
        if reply.status_code == 200:
            assert "could not be updated" not in reply.text, f"{path}?{search} raised an error"
            replies.append(reply.json)
    return replies
