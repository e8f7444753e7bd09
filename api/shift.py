"""Routes for shift work: attaching a note to an incident, and the handover."""

from flask import Flask, Response, request
from pydantic import ValidationError

from api.problems import problem
from data.core import clock
from data.core.errors import QueryError
from data.core.viewer import current_viewer
from data.incidents.handover import handover
from data.incidents.notes import Note, NoteStore
from data.incidents.query import Incidents, incidents
from data.query.session import SessionFactory

_SHIFT = "8h"


def register(server: Flask, new_session: SessionFactory) -> None:
    notebook = NoteStore(new_session().notes_path)

    @server.post("/notes")
    def add_note() -> Response:
        viewer = current_viewer()
        if not viewer.may_write:
            return problem("Nobody may write notes on a public server.", 403)
        try:
            note = Note.model_validate_json(request.get_data())
        except ValidationError as error:
            field, message = "".join(map(str, error.errors()[0]["loc"])), error.errors()[0]["msg"]
            is_address = error.errors()[0]["type"] == "string_pattern_mismatch"
            raise QueryError(f"{field}: {'must begin with https:// or http://' if is_address else message}") from error
        # A moment in the future would quieten an incident that has yet to begin.
        notebook.add(note.model_copy(update={"author": viewer.name, "during": min(note.during, clock.now())}))
        return Response(status=204)

    @server.get("/handover.txt")
    def hand_over() -> Response:
        query = Incidents.parse(request.args.items(multi=True))
        result = new_session().query(query if query.given_window() else query.convert_to(Incidents, last=_SHIFT))
        return Response(
            handover(incidents(result), result.window, query.caption(), result.missing), mimetype="text/plain"
        )
