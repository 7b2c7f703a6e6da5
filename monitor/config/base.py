"""What every section of the settings is made of."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from monitor.times import DAY, HOUR, WEEK

_UNIT_SECONDS = {"w": WEEK, "d": DAY, "h": HOUR, "m": 60, "s": 1, "ms": 0.001}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|[wdhms])")


class Section(BaseModel):
    """A table of config.toml. Each field's docstring becomes its comment there."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


@lru_cache
def seconds(duration: str) -> float:
    match = _DURATION.fullmatch(duration)
    if not match or float(match[1]) == 0:
        raise ValueError(f"{duration!r} is not a duration above zero, such as 500ms, 30s, 5m, 1h or 7d")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def matching(pattern: str, expected: str) -> AfterValidator:
    """Its message never quotes the text, as a URL may hold a password."""

    def checked(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}")
        return text

    return AfterValidator(checked)


def accepted_by(check: Callable[[Any], object]) -> AfterValidator:
    """Keeps a value as it is, unless `check` raises ValueError."""

    def checked(value: object) -> object:
        check(value)
        return value

    return AfterValidator(checked)


# Kept as written, because windows are named by it in reports and metrics.
Duration = Annotated[str, accepted_by(seconds)]
PlainUrl = Annotated[
    str, matching(r"https?://[^/@\s]+(/\S*)?", "a URL with no credentials, such as https://example.org")
]
