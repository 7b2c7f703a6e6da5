"""Validation of requests' parameters."""

from collections.abc import Mapping
from datetime import UTC
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from monitor.errors import InputError
from monitor.events.timestamps import read_timestamp
from monitor.events.values import BadRecordError
from monitor.web.auth.access import LONGEST_NAME


def _time(value: object) -> float:
    try:
        return read_timestamp(value, UTC) or 0.0
    except BadRecordError:
        raise ValueError("expected a time such as 2025-03-01T14:00:00Z, or epoch seconds") from None


Time = Annotated[float, BeforeValidator(_time)]
Text = Annotated[str, Field(max_length=1_000)]
Number = Annotated[int, Field(ge=0, lt=2**63)]


class Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    app: Text = ""


class PersonParameters(Parameters):
    annotator: Annotated[str, Field(max_length=LONGEST_NAME)] = ""


Asked = TypeVar("Asked", bound=Parameters)


def read_parameters(kind: type[Asked], given: Mapping[str, Any], *, strict: bool) -> Asked:
    """Ignores blank values and, unless `strict`, unknown names, which mail programs add to links."""
    filled = {
        name: value for name, value in given.items() if value != "" and (strict or name in kind.model_fields)
    }
    try:
        return kind.model_validate(filled)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])[:100] if problem["loc"] else "in the request"
        if problem["type"] == "extra_forbidden":
            raise InputError(f"unknown parameter {name}: there are {', '.join(kind.model_fields)}") from None
        raise InputError(f"bad parameter {name}: {problem['msg'].removeprefix('Value error, ')}") from None
