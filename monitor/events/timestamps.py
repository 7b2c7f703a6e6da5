"""Reads timestamps, as producers and spreadsheets write them, as epoch seconds."""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from dateutil import parser as dates

from monitor.config.events import DateOrder
from monitor.events.values import BadRecordError, is_blank
from monitor.times import DAY

_LATEST = datetime(9999, 1, 1, tzinfo=UTC).timestamp()
# As seconds this is the year 5138, and as milliseconds 1973, so size alone tells the unit.
_SMALLEST_IN_A_FINER_UNIT = 1e11
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE]\+?[0-9]+)?")
_COMPACT_DATE = re.compile(r"(20[0-9]{2}[01][0-9][0-3][0-9])([0-2][0-9](?:[0-5][0-9]){1,2})?(?:\.0+)?")
_LARGEST_COMPACT_DATE = 21e12
_YEAR_FIRST = re.compile(r"[0-9]{4}")
_SLASHED = re.compile(r"\s*([0-9]{1,2})[/-]([0-9]{1,2})[/-]([0-9]{4}|[0-9]{2})(?![0-9])")
_MONTHS = 12
_DOTTED = re.compile(r"[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{4}")
# Go and JavaScript print a zone's name beside its offset. dateutil would read GMT+0100 as an hour behind.
_ZONE_NAME_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-][0-9])|(?<=[+-][0-9]{4}) [A-Z(].*")
# A date cell that lost its format counts days. These are the years 2000 to 2099.
_SPREADSHEET_DAYS = (36_526, 73_051)
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001
_LONGEST = 100
_EXPECTED = "write ISO 8601, such as 2026-01-31T09:30:00Z, or epoch seconds to nanoseconds"


def read_timestamp(value: object, zone: tzinfo, order: DateOrder | None = None) -> float | None:
    """None where it is blank, or the zero that Go and protobuf write for an unset time."""
    if is_blank(value):
        return None
    if isinstance(value, str) and len(value) <= _LONGEST:
        if order is None and len(date_orders(value)) > 1:
            raise BadRecordError(
                "timestamp may have the day or the month first: "
                f"set events.date_order to day_first or month_first, or {_EXPECTED}"
            )
        value = _from_text((year_first(value, order) if order else value).strip())
    elif (
        isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value < _LARGEST_COMPACT_DATE
    ):
        value = _from_text(str(value))  # A number may be a date, as its text may.
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = _from_epoch(value)
    else:
        raise BadRecordError(f"timestamp is not a time: {_EXPECTED}")
    return min(seconds, _LATEST) if seconds > 0 else None


def date_orders(value: object) -> set[DateOrder]:
    """The orders in which a date such as 01/02/2026 can be read. Empty where the order is no matter."""
    if not (isinstance(value, str) and (match := _SLASHED.match(value))) or int(match[1]) == int(match[2]):
        return set()
    months: dict[DateOrder, str] = {"day_first": match[2], "month_first": match[1]}
    return {order for order, month in months.items() if int(month) <= _MONTHS}


def year_first(text: str, order: DateOrder) -> str:
    if not (match := _SLASHED.match(text)):
        return text
    day, month = (match[1], match[2]) if order == "day_first" else (match[2], match[1])
    return f"{match[3] if len(match[3]) == 4 else '20' + match[3]}-{month:0>2}-{day:0>2}{text[match.end() :]}"


def _from_epoch(number: float) -> float:
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(number) < _SMALLEST_IN_A_FINER_UNIT * per_second:
            return number / per_second
    raise BadRecordError(f"timestamp is too large a number: {_EXPECTED}")


def _from_text(text: str) -> datetime | float:
    if compact := _COMPACT_DATE.fullmatch(text):
        text = f"{compact[1]}T{compact[2] or '00'}"
    elif _NUMBER.fullmatch(text):
        number = float(text)
        if _SPREADSHEET_DAYS[0] <= number < _SPREADSHEET_DAYS[1]:
            return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * DAY))
        return number
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _from_local_form(_ZONE_NAME_BESIDE_OFFSET.sub("", text))


def _from_local_form(text: str) -> datetime:
    """Parses twice, with different defaults and day order, and rejects the date if the results differ."""
    day_first = (False, False) if _YEAR_FIRST.match(text) else (bool(_DOTTED.match(text)), True)
    defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
    try:
        one, other = (
            dates.parse(text, default=default, dayfirst=first, tzinfos=_zone)
            for default, first in zip(defaults, day_first, strict=True)
        )
    except (ValueError, ArithmeticError):
        raise BadRecordError(f"timestamp is not a time: {_EXPECTED}") from None
    if one != other:
        raise BadRecordError(f"timestamp leaves the day, month or year in doubt: {_EXPECTED}")
    return one


def _zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name:
        raise ValueError("an abbreviation such as CST stands for several zones")
    return None
