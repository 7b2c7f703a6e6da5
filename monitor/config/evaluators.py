"""Settings of second opinions."""

import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from monitor.config.base import Duration, Section, accepted_by
from monitor.config.events import check_dimension_names

KEY_VARIABLE = "RAG_MONITOR_LLM_API_KEY"
CLASSIFIERS = "classifiers"
VERDICT = "verdict"
BUILT_IN = (VERDICT, "rubric", "ragas", "deepeval", "retrieval", "match", CLASSIFIERS)

_FREE_NAMES = accepted_by(lambda names: check_dimension_names(names, BUILT_IN))
Shown = Literal["query", "contexts", "answer", "reference"]


def base_url(endpoint: str) -> str:
    """The URL under which /chat/completions lies."""
    parts = urlsplit(endpoint)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.fragment:
        raise ValueError("expected a URL such as http://127.0.0.1:8080/v1")
    if "@" in parts.netloc or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
        raise ValueError(
            f"the URL takes no credentials, and no query but api-version: put the key in {KEY_VARIABLE}"
        )
    path = parts.path.rstrip("/").removesuffix("/chat/completions") if parts.path.strip("/") else "/v1"
    return parts._replace(path=path).geturl()


class Criterion(Section):
    """A quality of your own, which G-Eval scores."""

    description: str = Field(min_length=1)
    """What a good answer is like."""

    steps: tuple[str, ...] = ()
    """How to judge it. Left out, the model writes the steps once, and they are kept."""

    reads: tuple[Shown, ...] = Field(default=("query", "contexts", "answer"), min_length=1)
    """What the model is shown. An event that lacks one of these gets no score."""


class EvaluatorSettings(Section):
    """Second opinions on a sample, from any OpenAI-compatible endpoint. Off until `use` or `criteria` is set.
    The key comes from the environment alone: RAG_MONITOR_LLM_API_KEY."""

    use: tuple[str, ...] = Field(default=(), examples=[["verdict", "retrieval"]])
    """What the daemon runs: verdict, rubric, ragas, deepeval, retrieval, match, or one that you installed.
    `verdict` enters the estimates and alerts, and is used by `score`, `inspect` and `gate` too."""

    criteria: Annotated[dict[str, Criterion], _FREE_NAMES] = Field(
        default={}, examples=[{"politeness": {"description": "The answer is courteous and blames nobody."}}]
    )
    """Your own criteria, each with a `description` and optional `steps` and `reads`. Each is a dimension."""

    endpoint: Annotated[str, AfterValidator(base_url)] | None = Field(
        default=None, examples=["http://127.0.0.1:8080/v1"]
    )
    """Where the texts are sent, after redaction."""

    model: str | None = Field(default=None, min_length=1, examples=["my-judge-model"])
    """The model that judges. It may be left out where the endpoint serves only one."""

    generator_model: str | None = Field(default=None, examples=["my-assistant-model"])
    """The model that writes your answers, if events do not name it. You are warned if it is the judge too."""

    nli_model: str = Field(default="cross-encoder/nli-deberta-v3-xsmall", min_length=1)
    """Checks the claims for RAGAS's faithfulness. Takes whatever judges.answer_faithfulness takes."""

    daily_calls: int = Field(default=1000, ge=1)
    """The most requests that the daemon sends in a UTC day, retries included."""

    daily_tokens: int = Field(default=1_000_000, ge=1)
    """The most tokens, sent and received, that the daemon spends in a UTC day."""

    input_price: float = Field(default=0.0, ge=0)
    """The price of a million tokens sent, for the cost that is reported."""

    output_price: float = Field(default=0.0, ge=0)
    """The price of a million tokens received."""

    max_tokens: int = Field(default=1024, ge=16)
    """The longest reply. Raise it for a model that thinks before it answers."""

    concurrency: int = Field(default=4, ge=1)
    """Requests in flight."""

    timeout: Duration = "1m"
    """For one request."""

    retries: int = Field(default=3, ge=0)
    """Further tries after a timeout, a lost connection, a 429 or a server error."""

    @property
    def names(self) -> tuple[str, ...]:
        """Every evaluator that the daemon runs. Empty when second opinions are off."""
        return tuple(dict.fromkeys([*self.use, *self.criteria]))

    @field_validator("use")
    @classmethod
    def _not_the_classifiers(cls, use: tuple[str, ...]) -> tuple[str, ...]:
        if CLASSIFIERS in use:
            raise ValueError("the classifiers score every event anyway: leave them out")
        return use
