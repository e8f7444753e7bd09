"""FTS completion messages for tests."""

import itertools
import json
from datetime import UTC, datetime

_numbers = itertools.count(1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def milliseconds(time):
    return round((at(time) if isinstance(time, str) else time).timestamp() * 1000)


def message(end="2026-06-15 12:05", start=None, size=1000, state="Ok", src="a.example", dst="b.example", **fields):
    """Returns an FTS message.

    Each call is another attempt. Times are UTC text or datetimes, and an `error` makes it a failure.
    """
    number, error = next(_numbers), fields.pop("error", "")
    return {
        "tr_id": f"2026-06-15-1205__{src}__{dst}__{number}__job-{number}",
        "job_id": f"job-{number}",
        "file_id": number,
        "endpnt": "fts.example",
        "vo": "atlas",
        "src_url": f"davs://{src}:443/data/file-{number}.root",
        "dst_url": f"davs://{dst}:443/data/file-{number}.root",
        "tr_timestamp_start": milliseconds(start or end),
        "tr_timestamp_complete": milliseconds(end),
        "file_size": size,
        "t_final_transfer_state": "Error" if error and state == "Ok" else state,
        "t__error_message": error,
    } | fields


def json_lines(messages):
    return "".join(json.dumps(record) + "\n" for record in messages).encode()
