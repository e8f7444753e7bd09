"""Formatting figures for people. Units are decimal: 1 GB is 10^9 bytes."""

import math
from datetime import datetime, timedelta
from typing import Any

from .clock import DAY, INSTANT, Window

NOTHING = "–"
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


def is_missing(value: Any) -> bool:
    return value is None or value != value


def scale(value: float) -> tuple[float, str]:
    """Returns the power of 1000 in which to show a value, and its prefix."""
    # 999.7 would round to a fourth digit, so it moves up.
    power = min(int(math.log10(max(value / 0.9995, 1)) // 3), len(_PREFIXES) - 1)
    return 1000.0**power, _PREFIXES[power]


def _scaled(value: float | None, unit: str, space: str = " ") -> str:
    if value is None or is_missing(value):
        return NOTHING
    factor, prefix = scale(float(value))
    number = float(value) / factor
    digits = f"{number:.3g}" if 0.01 <= number < 999.5 else f"{number:.0f}"
    return f"{digits}{space}{prefix}{unit}"


def volume(size: float | None) -> str:
    return _scaled(size, "B")


def rate(bytes_a_second: float | None, bits: bool = False) -> str:
    return _scaled(bytes_a_second and bytes_a_second * 8, "b/s") if bits else _scaled(bytes_a_second, "B/s")


def count(number: float | None) -> str:
    return NOTHING if is_missing(number) else f"{number:,.0f}"


def counted(number: int, noun: str) -> str:
    """Formats a count with its noun, such as "1 job" or "1,200 jobs"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def capitalise(text: str) -> str:
    """Makes the first letter a capital and, unlike `str.capitalize`, leaves the others alone."""
    return text[:1].upper() + text[1:]


def short_count(number: float | None) -> str:
    return _scaled(number, "", space="")


def percent(ratio: float | None, sign: str = " %") -> str:
    """Formats a ratio with one decimal. Only exactly 1 reads 100.0, and only exactly 0 reads 0.0."""
    if ratio is None or is_missing(ratio):
        return NOTHING
    value = ratio * 100
    return f"{min(max(value, 0.1), 99.9) if 0 < ratio < 1 else value:.1f}{sign}"


def duration(length: timedelta) -> str:
    seconds = max(length.total_seconds(), 0)
    for limit, size, unit in (
        (90, 1, "s"),
        (90 * 60, 60, "min"),
        (48 * 3600, 3600, "h"),
        (730 * 86400, 86400, "days"),
    ):
        if seconds < limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 86400 / 365.25:.0f} years"


def date(time: datetime) -> str:
    return f"{time.day} {time:%B %Y}"


def day_and_time(time: datetime) -> str:
    return f"{time.day} {time:%b %H:%M}"


def moment(time: datetime) -> str:
    return f"{time.day} {time:%b %Y %H:%M}"


def period(window: Window) -> str:
    start, end, last = window.start, window.end, window.end - INSTANT
    if DAY.widen(window) == window:
        days = dict.fromkeys(f"{time.day} {time:%b %Y}" for time in (start, last))
        return f"{' – '.join(days)} UTC"
    return f"{moment(start)} – {f'{end:%H:%M}' if start.date() == end.date() else moment(end)} UTC"


def show(field: str, value: Any, bits: bool = False) -> str:
    """Formats any field of a result."""
    if field in ("throughput", "rate", "median", "p10", "p90"):
        return rate(value, bits)
    if field in ("bytes", "size"):
        return volume(value)
    if field == "efficiency":
        return percent(value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return count(value)
    return NOTHING if value is None else str(value)
