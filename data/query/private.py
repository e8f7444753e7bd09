"""How a query says what a public server must not show: file paths, and the raw text of messages.

class Attempt(BaseModel):
    src_url: Annotated[str | None, PRIVATE]     # a column of this name is hidden, in `read` and in the answer

class Attempts(ListQuery):
    search: Annotated[str, PRIVATE] = ""        # refused, since its matches would give the text away

class BusiestFiles(ListQuery):
    is_private: ClassVar[bool] = True           # refused altogether
"""

from pydantic import BaseModel

from ..core.errors import QueryError

PRIVATE = object()
HIDDEN = "(hidden)"


class PrivateError(QueryError):
    """A question that a public server does not answer. A page catches it to leave one panel out."""


def private_fields(model: type[BaseModel]) -> list[str]:
    return [name for name, field in model.model_fields.items() if PRIVATE in field.metadata]
