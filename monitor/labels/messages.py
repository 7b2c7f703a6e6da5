"""Reading labels from a JSON message or a row of a file."""

from collections.abc import Collection, Mapping
from typing import Any

from monitor.events.event import DEFAULT_APP, DIMENSIONS, Rejection
from monitor.events.fields import folded
from monitor.events.labels import read_label, read_labels
from monitor.events.records import MAX_LABEL_LENGTH, read_id
from monitor.events.values import BadRecordError, is_blank, kind_of, listed, load_json, unpacked
from monitor.store.labels import Label

UNNAMED = "unnamed"
_MARKS = ("by_model", "picked", "settles")
_LONGEST_MESSAGE = 8_000_000  # Large, as a message may repeat the event's texts.


def parse_labels(
    message: bytes, *, default_app: str = DEFAULT_APP, own: Collection[str] = ()
) -> list[Label] | Rejection:
    """Reads a message such as {"id": "e1", "annotator": "support-1", "labels": {"answer_faithfulness": 0}}.

    `own` are the user's dimensions. Never raises.
    """
    event_id, app = None, default_app
    try:
        if len(message) > _LONGEST_MESSAGE:
            raise BadRecordError(f"the message is larger than {_LONGEST_MESSAGE:,} bytes")
        if not isinstance(fields := unpacked(load_json(message)), Mapping):
            raise BadRecordError(f"the message is {kind_of(fields)}, not an object")
        app = read_id(field_of(fields, "app"), "app", MAX_LABEL_LENGTH) or default_app
        event_id = read_id(field_of(fields, "id", "event_id"))
        if event_id is None:
            raise BadRecordError(f"no id among the fields seen ({listed(fields)})")
        found = labels_in(fields, app, event_id, own=own)
        if not found:
            raise BadRecordError(
                f"no labels among the fields seen ({listed(fields)}): "
                f'send such as "labels": {{"{DIMENSIONS[1]}": 1}}'
            )
    except BadRecordError as error:
        return Rejection(str(error), event_id, app)
    return found


def labels_in(
    fields: Mapping[str, Any],
    app: str,
    event_id: str,
    annotator: str = UNNAMED,
    *,
    own: Collection[str] = (),
) -> list[Label]:
    """A row's or message's labels, under its own annotator if it names one. Raises BadRecordError."""
    named = read_id(
        field_of(fields, "annotator", "labeller", "labeler", "rater"), "annotator", MAX_LABEL_LENGTH
    )
    by_model, picked, settles = (bool(read_label(field_of(fields, mark), mark)) for mark in _MARKS)
    return [
        Label(
            app=app,
            event_id=event_id,
            dimension=dimension,
            value=value,
            annotator=named or annotator,
            by_model=by_model,
            picked=picked,
            settles=settles,
        )
        for dimension, value in read_labels(fields, own).items()
    ]


def field_of(fields: Mapping[str, Any], *names: str) -> Any:
    """The value of the first of these fields that is not blank. Names match in any letter case."""
    filled = {folded(key): value for key, value in fields.items() if not is_blank(value)}
    return next((filled[folded(name)] for name in names if folded(name) in filled), None)
