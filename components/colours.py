"""One palette, chosen to stay distinct with the common kinds of colour blindness (after Okabe and Ito)."""

from collections.abc import Iterable

BLUE, SKY, GREEN, AMBER, PURPLE, RED = "#2f7ec7", "#6cbcec", "#169c7d", "#e5a11c", "#b877b4", "#d9481f"
GREY, SLATE = "#9aa3af", "#7d9bb8"
SURFACE = {"light": "#ffffff", "dark": "#171b22"}  # a panel's background, as in assets/theme.css

# Red is kept for trouble, so no series has it.
_SERIES = (BLUE, AMBER, GREEN, PURPLE, SKY, "#6a5fc9", "#a3824f", "#b7c94a")
_FIXED = {"atlas": BLUE, "cms": AMBER, "lhcb": GREEN, "alice": PURPLE, None: GREY}
OUTCOMES = {"succeeded": SLATE, "failed": RED, "aborted": AMBER, "unrated": GREY}


def of_series(names: Iterable[str | None]) -> dict[str | None, str]:
    """Assigns colours: fixed ones to VOs, and the rest alphabetically, so that a change of rank changes none."""
    names = list(names)
    colours = {name: _FIXED[name] for name in names if name in _FIXED}
    free = [colour for colour in _SERIES if colour not in colours.values()]
    others = sorted(name for name in names if name is not None and name not in colours)
    return colours | {name: free[place % len(free)] for place, name in enumerate(others)}


def faded(colour: str, strength: float, theme: str) -> str:
    """Returns the colour as it looks at some opacity on a panel."""
    mixed = (
        round(ink * strength + paper * (1 - strength))
        for ink, paper in zip(bytes.fromhex(colour[1:]), bytes.fromhex(SURFACE[theme][1:]), strict=True)
    )
    return "#" + bytes(mixed).hex()
