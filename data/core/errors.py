"""The errors that a user can act on. The command line and the API show their text as it is."""


class GridboardError(Exception):
    """A failure whose message names the cause and, where there is one, the cure."""


class InputError(GridboardError):
    """A file that cannot be read as a whole."""


class QueryError(GridboardError):
    """A bad parameter. The message begins with its name."""


class StoreError(GridboardError):
    """A store that cannot be opened, read or written."""


class CountedTwiceError(GridboardError):
    """A federation has a loop, or reaches one store by two ways."""


class NoMemberError(GridboardError):
    """Every member is missing. An empty result would pass for a quiet grid."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__(f"No member answers. {'; '.join(f'{name}: {why}' for name, why in problems.items())}.")
        self.problems = problems
