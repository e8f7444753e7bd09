"""What a federation and a member send each other: a question as JSON, and a share as Arrow, which keeps sums exact."""

import zlib
from typing import Any

import orjson
import pyarrow as pa
from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator

from ..core.clock import Window
from ..core.errors import QueryError
from ..query.query import Query
from ..query.result import Partial, Result

MEDIA_TYPE = "application/vnd.gridboard.share"
_SIGNATURE = b"Gridboard share 1\n"


class _Question(BaseModel):
    query: dict[str, Any]
    start: AwareDatetime
    end: AwareDatetime
    via: tuple[str, ...] = Field(max_length=16)

    @model_validator(mode="after")
    def _check_window(self) -> "_Question":
        if self.start > self.end or self.start.utcoffset() or self.end.utcoffset():
            raise ValueError("the window must run forwards, in UTC")
        if self.start.year < 1900 or self.end.year > 2300:
            raise ValueError("the window is too far from today")
        return self


class _Envelope(BaseModel):
    metadata: dict[str, Any]
    missing: tuple[str, ...]
    stores: tuple[str, ...]


def write_question(query: Query, window: Window, via: tuple[str, ...]) -> bytes:
    # Leaving out defaults lets an older member answer whatever uses no newer parameter.
    values = query.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return orjson.dumps({"query": values, "start": window.start, "end": window.end, "via": via})


def read_question(kind: type[Query], body: bytes) -> tuple[Query, Window, tuple[str, ...]]:
    try:
        question = _Question.model_validate_json(body)
        query = kind.model_validate(question.query)
    except ValidationError as error:
        fault = error.errors()[0]
        raise QueryError(f"{(fault['loc'] or ['body'])[0]}: {fault['msg']}") from error
    except (TypeError, AttributeError) as error:  # validators expect the text that a URL gives
        raise QueryError("query: a value has the wrong type") from error
    return query, Window(question.start, question.end), question.via


def write_share(share: Partial) -> bytes:
    envelope = {"metadata": share.result.metadata, "missing": share.result.missing, "stores": share.stores}
    rows = share.result.rows.replace_schema_metadata({"gridboard": orjson.dumps(envelope)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(rows)
    stream = sink.getvalue().to_pybytes()
    return _heading(stream) + stream


def read_share(content: bytes, window: Window) -> Partial:
    """Raises ValueError for anything but a whole share."""
    stream = content[len(_heading(b"")) :]
    if not content.startswith(_heading(stream)):
        raise ValueError("it is not a whole share")
    rows = pa.ipc.open_stream(stream).read_all()
    rows.validate(full=True)
    envelope = _Envelope.model_validate_json((rows.schema.metadata or {}).get(b"gridboard", b""))
    result = Result(window, rows.replace_schema_metadata(), envelope.metadata, missing=envelope.missing)
    return Partial(result, envelope.stores)


def _heading(stream: bytes) -> bytes:
    """Arrow has no checksum, and would read a damaged byte as another number."""
    return _SIGNATURE + zlib.crc32(stream).to_bytes(4)
