"""Merging what members say about their answers as a whole."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.clock import BINS


def merged(metadata: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    names = dict.fromkeys(name for each in metadata for name in each)
    return {name: _merged(name, [each[name] for each in metadata if each.get(name) is not None]) for name in names}


def _merged(name: str, values: list[Any]) -> Any:
    if not values:
        return None
    values = [value for value in values if isinstance(value, _kind(values[0]))]
    match values[0]:
        case str() if name == "finest_bin":  # pages offer no bin that is finer than any of the data
            return max(values, key=BINS.__getitem__)
        case str() if name == "version":
            return "+".join(values)
        case bool():
            return any(values)
        case int() | float():
            return sum(values)
        case list():
            items = [item for value in values for item in value]
            return [item for place, item in enumerate(items) if item not in items[:place]]
        case dict():
            return merged(values)
    return values[0]


def _kind(value: Any) -> type | tuple[type, ...]:
    return (int, float) if type(value) in (int, float) else type(value)
