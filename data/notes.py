"""What an answer says about itself, for a page's caption and the API's `notes`."""

from collections.abc import Iterable
from dataclasses import replace

from data.asking.answer import Answer


def noting(answer: Answer, notes: Iterable[str]) -> Answer:
    said = list(dict.fromkeys([*answer.facts.get("notes", []), *notes]))
    return replace(answer, facts={**answer.facts, "notes": said}) if said else answer
