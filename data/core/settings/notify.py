"""The `[[notify]]` sections of the settings."""

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class NotifySettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = Field(description="Names it in the log, and in the record of what it was told.", examples=["shift"])
    url: SecretStr = Field(
        description="Where to send, as an Apprise address. `$NAME` in it is taken from the environment.",
        examples=["mmosts://chat.example.org/$HOOK_TOKEN"],
    )
    site: list[str] = Field([], description="Only incidents that touch these sites.", examples=[["RAL-LCG2"]])
    vo: list[str] = Field([], description="Only incidents in these VOs' traffic.", examples=[["cms"]])
    dashboard: str = Field(
        "", description="The dashboard's address, for a link in each message.", examples=["https://grid.example.org/"]
    )
