"""Making text a column at a time, since a Python loop over messages would be far too slow."""

from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def pick(values: Sequence[Any], indices: np.ndarray) -> pa.Array:
    """Returns the value at each index."""
    return pa.array(values).take(pa.array(indices))


def fill(template: str, columns: Mapping[str, Any]) -> pa.Array:
    """Returns `template.format(**row)` for every row."""
    parts, texts = [], {}
    for literal, name, _, _ in Formatter().parse(template):
        parts.append(pa.scalar(literal, pa.string()))
        if name:
            if name not in texts:
                texts[name] = pc.cast(columns[name], pa.string())
            parts.append(texts[name])
    return pc.binary_join_element_wise(*parts, "")


def fill_each(templates: Sequence[str], which: np.ndarray, columns: Mapping[str, Any]) -> pa.Array:
    """Fills for each row the template that `which` gives it."""
    table, pieces = pa.record_batch(dict(columns)), [pa.array([], pa.string())]
    for index in np.unique(which):
        rows = table.filter(pa.array(which == index))
        text = fill(templates[index], rows)
        pieces.append(pa.repeat(text, len(rows)) if isinstance(text, pa.Scalar) else text)
    return pa.concat_arrays(pieces).take(np.argsort(np.argsort(which, kind="stable")))


def hexadecimal(keys: np.ndarray, shape: str) -> pa.Array:
    """Makes an identifier that depends only on each key: `shape` with a scrambled digit for each x."""
    # Two rounds of multiplying and folding spread neighbouring keys over all 128 bits.
    bits = keys.astype(np.uint64)[:, None] + np.array([1, 2**62], np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9):
        bits *= np.uint64(factor)
        bits ^= bits >> np.uint64(31)
    octets = bits.astype("<u8").view(np.uint8)
    digits = _HEX_DIGITS[np.hstack([octets >> 4, octets & 15])]
    text = np.tile(np.frombuffer(shape.encode(), np.uint8), (len(keys), 1))
    text[:, [at for at, letter in enumerate(shape) if letter == "x"]] = digits[:, : shape.count("x")]
    return pa.array(text.view(f"S{len(shape)}").ravel()).cast(pa.string())
