"""Calendar periods: their names, the one before, and the steps that they are cut into."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from dateutil.relativedelta import relativedelta

from ..core import clock, units
from ..core.clock import DAY, HOUR, INSTANT, MONTH, WEEK, Bin, Window
from ..core.errors import QueryError

MAX_STEPS = 400


class _Months(Bin):
    """Several calendar months. No rollup is this wide, so they are added up from months."""

    def floor(self, time: datetime) -> datetime:
        months = self.width.days // 30
        return MONTH.floor(time).replace(month=time.month - (time.month - 1) % months)


QUARTER = _Months(timedelta(days=92), "3mo", "quarter")
YEAR = _Months(timedelta(days=366), "1y", "year")
UNITS = {unit.noun: unit for unit in (DAY, WEEK, MONTH, QUARTER, YEAR)}
STEPS = {HOUR.noun: HOUR, **UNITS}


@dataclass(frozen=True)
class Period:
    window: Window

    @classmethod
    def around(cls, time: datetime, unit: Bin) -> "Period":
        return cls(Window(unit.floor(time), unit.after(time)))

    @classmethod
    def parse(cls, text: str) -> "Period":
        """Reads 2026, 2026-Q2, 2026-06, 2026-W24, 2026-06-15, last-week or this-year."""
        text = text.strip().lower()
        if relative := re.fullmatch(rf"(this|last)[- ]({'|'.join(UNITS)})", text):
            present = cls.around(clock.now(), UNITS[relative[2]])
            return present.shifted(-1) if relative[1] == "last" else present
        try:
            return cls.around(*_parse_name(text))
        except ValueError as error:
            raise QueryError(
                f"'{text}' is not a period. Write it like 2026, 2026-Q2, 2026-06, 2026-W24, 2026-06-15 or last-month."
            ) from error

    @property
    def unit(self) -> Bin | None:
        """Returns the day, week, month, quarter or year that the window is exactly, or else None."""
        return next((unit for unit in UNITS.values() if self.around(self.window.start, unit) == self), None)

    @property
    def name(self) -> str:
        start = self.window.start
        names = {
            DAY: units.date(start),
            WEEK: f"week {start.isocalendar().week} of {start:%G}",
            MONTH: f"{start:%B %Y}",
            QUARTER: label(start, QUARTER),
            YEAR: label(start, YEAR),
        }
        return names[self.unit] if self.unit else units.period(self.window).removesuffix(" UTC")

    @property
    def code(self) -> str:
        """Returns a short form for a file's name, such as 2026-Q2."""
        start, last = self.window.start, self.window.end - INSTANT
        quarter = f"%Y-Q{(start.month + 2) // 3}"
        formats = {DAY: "%Y-%m-%d", WEEK: "%G-W%V", MONTH: "%Y-%m", QUARTER: quarter, YEAR: "%Y"}
        return start.strftime(formats[self.unit]) if self.unit else f"{start:%Y-%m-%d}-to-{last:%Y-%m-%d}"

    def shifted(self, periods: int) -> "Period":
        """Returns a later or earlier period. Whole months move by the calendar, and anything else by its length."""
        start, end = self.window.start, self.window.end
        length = relativedelta(end, start) if MONTH.widen(self.window) == self.window else end - start
        return Period(Window(start + length * periods, end + length * periods))

    def comparable(self, reached: datetime) -> Window:
        """Returns the period before or, if this one has only got to `reached`, as much of that one."""
        before = self.shifted(-1).window
        if reached >= self.window.end:
            return before
        return Window(before.start, min(before.start + max(reached - self.window.start, timedelta()), before.end))

    def steps(self, finest: Bin) -> list[Bin]:
        """Returns the steps that are no finer than the data, and do not make too many."""
        fitting = (step for step in STEPS.values() if self.window.length / step.width <= MAX_STEPS)
        return [step for step in fitting if step.width >= finest.width]

    def step(self, finest: Bin, wanted: str | None) -> Bin:
        """Returns the wanted step if it is possible, or else the finest that a chart can show."""
        steps = self.steps(finest)
        legible = [step for step in steps if self.window.length / step.width <= 48] or steps[-1:]
        return next((step for step in steps if step.noun == wanted), legible[0])


def _parse_name(text: str) -> tuple[datetime, Bin]:
    match = re.fullmatch(r"(19[7-9]\d|2[01]\d\d)(?:[-/ ]?([qw])(\d\d?)|[-/.](\d\d?)(?:[-/.](\d\d?))?)?", text)
    if not match:
        raise ValueError(text)
    year, letter, number, month, day = int(match[1]), *match.groups()[1:]
    if letter == "w":
        return datetime.fromisocalendar(year, int(number), 1).replace(tzinfo=UTC), WEEK
    if letter == "q":
        return datetime(year, int(number) * 3, 1, tzinfo=UTC), QUARTER
    return datetime(year, int(month or 1), int(day or 1), tzinfo=UTC), DAY if day else MONTH if month else YEAR


def label(start: datetime, step: Bin) -> str:
    """Returns a step's name, short enough for an axis."""
    if step is QUARTER:
        return f"Q{(start.month + 2) // 3} {start.year}"
    return start.strftime({HOUR: "%H:%M", MONTH: "%b %Y", YEAR: "%Y"}.get(step, f"{start.day} %b"))
