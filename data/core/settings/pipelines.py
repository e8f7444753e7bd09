"""The `[pipelines]` section of the settings."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise ValueError("must be an http or https address, without a password")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(_web_address)]


class Service(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: Address
    token_command: list[str] = Field(
        [],
        description="A command that prints an access token. Without one, Google's default credentials are used.",
        examples=[["gcloud", "auth", "print-access-token"]],
    )

    @property
    def sends_token(self) -> bool:
        return True

    @model_validator(mode="after")
    def _keep_tokens_secret(self) -> Self:
        parts = urlsplit(self.url)
        if self.sends_token and parts.scheme == "http" and parts.hostname not in ("127.0.0.1", "::1", "localhost"):
            raise ValueError("a token is sent only over https, or to this machine")
        return self


class CloudLogging(Service):
    project: str = Field(min_length=1, description="The project whose logs are read.", examples=["my-project"])
    url: Address = Field("https://logging.googleapis.com", description="The API's endpoint.")
    calls_per_minute: float = Field(30, gt=0, description="Google allows 60 a project, shared by all who read logs.")


class Cdap(Service):
    instance: str = Field(min_length=1, description="The name to show.", examples=["prod"])
    url: Address = Field(
        description="The instance's apiEndpoint.",
        examples=["https://prod-my-project-dot-euw6.datafusion.googleusercontent.com/api"],
    )
    auth: Literal["token", "none"] = Field("token", description="`none` is for a CDAP that asks for no token.")
    project: str | None = Field(None, description="The project to show.", examples=["my-project"])
    region: str | None = Field(None, description="The region to show.", examples=["europe-west6"])
    namespaces: list[str] = Field([], description="Only these; by default all.", examples=[["sales"]])
    calls_per_minute: float = Field(600, gt=0, description="The most requests to make.")

    @property
    def sends_token(self) -> bool:
        return self.auth == "token"


class PipelinesSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    poll_seconds: float = Field(60, gt=0, description="The pause between two polls of a service.")
    history_days: float = Field(30, gt=0, le=3650, description="How far back the first poll of a service goes.")
    logging: list[CloudLogging] = Field([], description="Projects whose Cloud Logging entries are polled.")
    cdap: list[Cdap] = Field([], description="Data Fusion or CDAP instances whose REST API is polled.")

    @model_validator(mode="after")
    def _name_each_once(self) -> Self:
        for names in ([one.project for one in self.logging], [one.instance for one in self.cdap]):
            if len(set(names)) < len(names):
                raise ValueError(f"{max(names, key=names.count)} is listed twice")
        return self
