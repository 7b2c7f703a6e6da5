"""A sheet of random events to label, and the intervals that its labels give."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from monitor.config import Settings
from monitor.errors import InputError
from monitor.events.event import Event
from monitor.events.files.reader import read_rows
from monitor.events.labels import definitions, read_labels
from monitor.events.values import BadRecordError
from monitor.inspection.judging import Scored
from monitor.labels.exporting import DRAWN, FROM_A_LOG, REQUEST, Sheet, request_code
from monitor.labels.messages import field_of
from monitor.stats import estimate_rate
from monitor.stats.rates import Interval

Votes = Mapping[int, Mapping[str, list[int]]]  # By the event's number in the log, and by dimension.

_SPARE = 2  # A refusal has no score for faithfulness, so a sheet may need this many times the labels.


def candidates(sample: Mapping[int, Event], settings: Settings) -> dict[int, Event]:
    """The first events of each app in the random order. A sheet holds no others."""
    taken, most = Counter[str](), _SPARE * settings.analysis.min_labels
    found = {}
    for number, event in sample.items():
        taken[event.app] += 1
        if taken[event.app] <= most:
            found[number] = event
    return found


def sheet_of(scored: Sequence[Scored], settings: Settings) -> Sheet:
    """Takes each app's candidates until every dimension that has scores has enough for an interval."""
    meanings = definitions(settings)
    judged = [{(s.event.app, name) for name in meanings if s.value(name) is not None} for s in scored]
    missing = dict.fromkeys(set().union(*judged), settings.analysis.min_labels)
    requests = {}
    for each, own in zip(scored, judged, strict=True):
        if any(missing.get((each.event.app, name), 0) > 0 for name in meanings):
            requests[each.number] = each.event
            missing |= {key: missing[key] - 1 for key in own}
    return Sheet(requests, "", meanings, FROM_A_LOG)


def read_sheet(path: Path, sample: Mapping[int, Event], settings: Settings) -> Votes:
    numbers = {
        request_code(number, event.app, event.id, prefix): number
        for number, event in candidates(sample, settings).items()
        for prefix in (FROM_A_LOG, DRAWN)  # People's sheets from an earlier release have the second.
    }
    votes: defaultdict[int, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row in read_rows(path):
        try:
            if row.error:
                raise BadRecordError(row.error)
            labels = read_labels(row.fields, settings.own_dimensions)
            number = numbers.get(str(field_of(row.fields, REQUEST)).strip().lower())
            if labels and number is None:
                raise BadRecordError(
                    f"its `{REQUEST}` names no event that --sheet draws from this log: keep that column, "
                    "and give the log and the settings that the sheet was made from"
                )
        except BadRecordError as error:
            raise InputError(f"{path} {row.position}: {error}") from None
        for dimension, label in labels.items():
            votes[number or 0][dimension].append(label)
    if not votes:
        raise InputError(f"{path} holds no labels yet: put 1 for good or 0 for bad under each dimension")
    return votes


def rate(
    scored: Sequence[Scored], votes: Votes, dimension: str, settings: Settings
) -> tuple[int, Interval | None]:
    """How many of one app's scored events have a label, and the estimate if that is enough."""
    labels, labelled, others = [], [], []  # The last two hold each event's score and verdict.
    for each in scored:
        if (value := each.value(dimension)) is None:
            continue
        if given := votes.get(each.number, {}).get(dimension):
            labels.append(float(statistics.median(given)))
            labelled.append((value, each.verdict(dimension)))
        else:
            others.append((value, each.verdict(dimension)))
    if len(labels) < settings.analysis.min_labels:
        return len(labels), None
    analysis = settings.analysis
    (scores, verdicts), (other_scores, other_verdicts) = (
        np.reshape(each, (-1, 2)).T for each in (labelled, others)
    )
    return len(labels), estimate_rate(
        labels,
        scores,
        other_scores,
        method=analysis.method,
        alpha=analysis.alpha,
        labelled_verdicts=verdicts,
        unlabelled_verdicts=other_verdicts,
    )
