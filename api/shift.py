"""Routes for shift work: notes on incidents, the handover, and the list of lost replicas for Rucio."""

from flask import Flask, Response, request
from pydantic import ValidationError

from api.routes import problem
from data.core.errors import GridboardError, QueryError
from data.incidents.handover import write_handover
from data.incidents.notes import NewNote, NoteStore
from data.incidents.query import Incidents
from data.query.session import SessionFactory, current_viewer
from data.transfers.read.bad_files import BadFiles, to_rucio_list

_SHIFT = "8h"


def register(server: Flask, new_session: SessionFactory) -> None:
    @server.post("/notes")
    def add_note() -> Response:
        viewer, session = current_viewer(), new_session()
        if not viewer.may_write:
            return problem("Nobody may write notes on a public server.", 403)
        try:
            note = NewNote.model_validate_json(request.get_data())
        except ValidationError as error:
            fault = error.errors()[0]
            is_address = fault["type"] == "string_pattern_mismatch"
            message = "must begin with https:// or http://" if is_address else fault["msg"]
            raise QueryError(": ".join([*map(str, fault["loc"]), message])) from error
        if not session.query(Incidents(id=note.id)).rows.num_rows:
            return problem("id: there is no such incident. Late or withdrawn data may have disproved it.", 404)
        NoteStore(session.notes_path).add(note, viewer.name)
        return Response(status=204)

    @server.get("/handover.txt")
    def send_handover() -> Response:
        query = Incidents.parse(pair for pair in request.args.items(multi=True) if pair[0] != "dashboard")
        query = query if query.given_window() else query.convert_to(Incidents, last=_SHIFT)
        # Behind a proxy, only the browser knows the address that links must begin with.
        return Response(write_handover(new_session(), query, request.args.get("dashboard", "")), mimetype="text/plain")

    @server.get("/bad-files.txt")
    def send_lost_replicas() -> Response:
        session, query = new_session(), BadFiles.parse(request.args.items(multi=True))
        result = session.read(query.convert_to(BadFiles, lost=True), query.window(session))  # `read` cuts no list
        if result.missing:  # The missing member may have seen the replica being read since.
            raise GridboardError(f"No answer from {', '.join(result.missing)}, so the list could be wrong.")
        headers = {"Content-Disposition": "attachment; filename=bad-files.txt"}
        return Response(to_rucio_list(result.rows["file"].to_pylist()), mimetype="text/plain", headers=headers)
