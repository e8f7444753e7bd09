"""Why a federation may give no answer at all."""

from collections.abc import Mapping

from ..core.errors import GridboardError


class CountedTwiceError(GridboardError):
    """A loop, or one store reached by two ways."""


class NoMemberError(GridboardError):
    """Every member is missing. An empty answer would pass for a quiet grid."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__(f"No member answers. {'; '.join(f'{name}: {why}' for name, why in problems.items())}.")
        self.problems = problems
