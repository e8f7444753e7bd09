"""What an answer says about itself, for a page's caption and the API's `notes`."""

from collections.abc import Iterable
from dataclasses import replace

from .result import Result


def noting(result: Result, notes: Iterable[str]) -> Result:
    said = list(dict.fromkeys([*result.metadata.get("notes", []), *notes]))
    return replace(result, metadata={**result.metadata, "notes": said}) if said else result
