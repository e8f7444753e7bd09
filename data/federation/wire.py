"""The protocol between a federation and a member: a request in JSON, and a reply in Arrow, which keeps sums exact."""

import zlib
from typing import Any

import orjson
import pyarrow as pa
from pydantic import AwareDatetime, BaseModel, Field, ValidationError, model_validator

from ..core.clock import Window
from ..core.errors import QueryError
from ..query.query import Query
from ..query.result import Partial, Result

# The last part of the path, after the resource. Rename it whenever a query or a partial changes its meaning: a member
# of another version then answers NO_SUCH_RESOURCE, where it might otherwise send wrong figures.
ROUTE = "partial"
NO_SUCH_RESOURCE = "No such resource."
OTHER_VERSION = "it runs another version of Gridboard: upgrade so that all run the same"
MEDIA_TYPE = "application/vnd.gridboard.partial"
_SIGNATURE = b"Gridboard partial\n"


class _Request(BaseModel):
    query: dict[str, Any]
    start: AwareDatetime
    end: AwareDatetime
    via: tuple[str, ...] = Field(max_length=16)

    @model_validator(mode="after")
    def _check_window(self) -> "_Request":
        if self.start > self.end or self.start.utcoffset() or self.end.utcoffset():
            raise ValueError("the window must run forwards, in UTC")
        if self.start.year < 1900 or self.end.year > 2300:
            raise ValueError("the window is too far from today")
        return self


class _PartialMetadata(BaseModel):
    metadata: dict[str, Any]
    missing: tuple[str, ...]
    stores: tuple[str, ...]


def encode_request(query: Query, window: Window, via: tuple[str, ...]) -> bytes:
    values = query.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return orjson.dumps({"query": values, "start": window.start, "end": window.end, "via": via})


def decode_request(kind: type[Query], body: bytes) -> tuple[Query, Window, tuple[str, ...]]:
    try:
        request = _Request.model_validate_json(body)
        query = kind.model_validate(request.query)
    except ValidationError as error:
        fault = error.errors()[0]
        raise QueryError(f"{(fault['loc'] or ['body'])[0]}: {fault['msg']}") from error
    except (TypeError, AttributeError) as error:  # validators expect the text that a URL gives
        raise QueryError("query: a value has the wrong type") from error
    return query, Window(request.start, request.end), request.via


def encode_partial(partial: Partial) -> bytes:
    envelope = {"metadata": partial.result.metadata, "missing": partial.result.missing, "stores": partial.stores}
    rows = partial.result.rows.replace_schema_metadata({"gridboard": orjson.dumps(envelope)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(rows)
    stream = sink.getvalue().to_pybytes()
    return _header(stream) + stream


def decode_partial(content: bytes, window: Window) -> Partial:
    """Raises ValueError for anything but a whole partial."""
    stream = content[len(_header(b"")) :]
    if not content.startswith(_header(stream)):
        raise ValueError("it is not a whole partial")
    rows = pa.ipc.open_stream(stream).read_all()
    rows.validate(full=True)
    envelope = _PartialMetadata.model_validate_json((rows.schema.metadata or {}).get(b"gridboard", b""))
    result = Result(window, rows.replace_schema_metadata(), envelope.metadata, missing=envelope.missing)
    return Partial(result, envelope.stores)


def _header(stream: bytes) -> bytes:
    """Returns the signature and a checksum. Arrow has none, and would read a damaged byte as another number."""
    return _SIGNATURE + zlib.crc32(stream).to_bytes(4)
