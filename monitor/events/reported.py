"""Feedback, latency and cost, as the team's own systems report them with an answer."""

import logging
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from monitor.config.events import EventField, EventSettings
from monitor.events.fields import folded
from monitor.events.values import is_blank, unpacked

log = logging.getLogger(__name__)

_Found = Mapping[EventField, Any]
_UP = ("up", "thumbsup", "upvote", "like", "positive", "good", "helpful", "yes", "true", "👍")
_DOWN = ("down", "thumbsdown", "downvote", "dislike", "negative", "bad", "unhelpful", "no", "false", "👎")
_THUMBS = dict.fromkeys(_UP, 1.0) | dict.fromkeys(_DOWN, 0.0)
_OUT_OF = re.compile(r"\s*([\d.,]+)\s*/\s*(\d+)\s*")
_WITH_UNIT = re.compile(r"\s*([\d.,]+)\s*(ms|s)\s*")
_LARGEST_AMOUNT = 1e12


class ReportedReader:
    """A value that cannot be read is left out with one warning, as the event is still worth judging."""

    def __init__(self, settings: EventSettings) -> None:
        self._top_rating = settings.top_rating
        self._warn_once = cache(log.warning)

    def feedback(self, found: _Found) -> float | None:
        thumbs = self._read(found, "feedback", self._thumbs, 'up or down, from 0 to 1, or such as "4/5"')
        if thumbs is not None:
            return thumbs
        return self._read(found, "rating", self._rating, f"from 1 to {self._top_rating} (events.top_rating)")

    def latency(self, found: _Found) -> float | None:
        milliseconds = self._read(found, "latency_ms", _amount, "a number of milliseconds")
        if milliseconds is not None:
            return milliseconds / 1000
        return self._read(found, "latency", _seconds, 'a number of seconds, or such as "850 ms"')

    def cost(self, found: _Found) -> float | None:
        return self._read(found, "cost", _amount, "a number")

    def _read(
        self, found: _Found, field: EventField, read: Callable[[Any], float], wanted: str
    ) -> float | None:
        value = found.get(field)
        if is_blank(value):
            return None
        try:
            return read(value)
        except (ValueError, OverflowError):
            self._warn_once(f"{field} is left out where it is not {wanted}: see events.fields.{field}")
            return None

    def _thumbs(self, value: Any) -> float:
        if isinstance(value := unpacked(value), Mapping):
            if "rating" in value:
                return self._rating(value["rating"])
            value = next((value[key] for key in ("score", "value", "thumbs") if key in value), None)
        if isinstance(value, str):
            if (thumb := _THUMBS.get(folded(value), _THUMBS.get(value.strip()[:1]))) is not None:
                return thumb
            if _OUT_OF.fullmatch(value):
                return self._rating(value)
        if isinstance(value, bool) or value in (-1, "-1"):
            return float(value is True)
        if (number := _amount(value)) <= 1:
            return number
        rating = self._rating(number)
        self._warn_once(
            "feedback holds ratings, but a feedback of 1 means thumbs up: to have it mean one star, "
            'set events.fields.rating = "feedback"'
        )
        return rating

    def _rating(self, value: Any) -> float:
        """One star is 0, and the top rating 1."""
        written = _OUT_OF.fullmatch(value) if isinstance(value, str) else None
        stars, top = (_amount(written[1]), int(written[2])) if written else (_amount(value), self._top_rating)
        if not 1 <= stars <= top or top == 1:
            raise ValueError(value)
        return (stars - 1) / (top - 1)


def _seconds(value: Any) -> float:
    if isinstance(value, str) and (written := _WITH_UNIT.fullmatch(value)):
        return _amount(written[1]) / (1000 if written[2] == "ms" else 1)
    return _amount(value)


def _amount(value: Any) -> float:
    if isinstance(value, str):
        value = float(value.strip("$€£ ").replace(",", "."))
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < _LARGEST_AMOUNT:
        raise ValueError(value)
    return float(value)
