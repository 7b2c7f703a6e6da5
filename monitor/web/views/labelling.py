"""The labelling queue, as one person sees it: without scores or others' labels, and with its progress."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Field
from sqlite_utils import Database

from monitor.analysis.results import Estimate
from monitor.config import Settings, seconds
from monitor.errors import InputError, NotFoundError
from monitor.events.labels import definitions
from monitor.events.redaction import Redactor
from monitor.labels.draw import LabelSampler
from monitor.stats.rates import Interval
from monitor.store import label_requests, labels, texts
from monitor.web.views.answers import EventParameters, Texts
from monitor.web.views.parameters import Number, Parameters, PersonParameters
from monitor.web.views.scope import Scope

Numbers = Annotated[tuple[Number, ...], BeforeValidator(lambda text: str(text).split(","))]
_SPARE = 1.1  # Some events are left blank, or leave the window before they are labelled.
_LEAST_COVERAGE = 0.25
_MOST_TO_NARROW = 100  # The need is known better after each such batch.


class QueueParameters(PersonParameters):
    skip: Numbers = ()
    first: Number | None = None  # Served before the others, if it is in the queue.


class CommentParameters(EventParameters):
    comment: Annotated[str, Field(max_length=2_000)] = ""

    def redacted(self, settings: Settings) -> str:
        return Redactor(settings.events).clean(self.comment.strip())


def queue(db: Database, scope: Scope, asked: QueueParameters) -> dict[str, Any]:
    """`waiting` is 0 whenever `next` is None, as programs loop on either. Only then is `held` above 0."""
    served = scope.own_queue(db).serve(skip=asked.skip, first=asked.first)
    events = texts.load_events(db, [] if served.seq is None else [served.seq])
    requests = ({"number": seq, "app": e.app, "id": e.id, "texts": Texts.of(e)} for seq, e in events.items())
    return {
        "annotator": scope.annotator,
        "waiting": served.free + served.held if events else 0,
        "held": 0 if events else served.held,
        "definitions": definitions(scope.settings),
        "guidelines": scope.settings.labels.guidelines,
        "next": next(requests, None),
    }


def event_number(db: Database, scope: Scope, asked: EventParameters) -> int:
    if not (target := labels.find_target(db, scope.app, asked.id, "traffic")):
        raise NotFoundError("that event has expired or been forgotten, so the labels were not stored")
    return target.seq


def label_value(text: str) -> int | None:
    if text not in ("0", "1", ""):
        raise InputError("a label must be 1, 0 or blank")
    return int(text) if text else None


def check_guidelines(settings: Settings) -> None:
    known = definitions(settings)
    for name in settings.labels.guidelines:
        if name not in known:
            raise InputError(f"labels.guidelines.{name} is no dimension: there are {', '.join(known)}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Goal:
    """One dimension's way to a live interval, and then to the target width. It holds no judge's score."""

    dimension: str
    rate: Interval | None
    labels: int
    remaining: int
    reached: bool
    coverage: float  # The share of events that have a score, without which a label enters no estimate.


@dataclass(frozen=True, slots=True, kw_only=True)
class Progress:
    goals: list[Goal]
    pending: bool  # The analysis has yet to read the newest labels.
    to_draw: int


def progress(db: Database, scope: Scope, _: Parameters) -> Progress:
    """What the labels so far have bought, and how many events the next goal still lacks."""
    found = (scope.snapshot.estimate(scope.app, name) for name in definitions(scope.settings))
    estimates = [each for each in found if each and each.events]
    version = min((each.gold_version for each in estimates), default=0)
    unread = labels.events_labelled_since(db, scope.app, version) if estimates else {}
    goals = [_goal(scope, each, unread.get(each.dimension, 0)) for each in estimates]
    queued = label_requests.queue_length(db, scope.app, max_wait=seconds(scope.settings.labels.max_wait))
    return Progress(
        goals=goals,
        pending=not estimates or labels.gold_version(db, scope.app) > version,
        to_draw=_to_draw(goals, scope.settings.analysis.min_labels, queued.unlabelled),
    )


def draw_enough(db: Database, scope: Scope, asked: Parameters) -> int:
    """Counts what is queued already, so two people who ask at once do not draw twice as much."""
    if not (count := progress(db, scope, asked).to_draw):
        return 0
    window = seconds(scope.settings.analysis.longest_window)
    return LabelSampler(scope.settings).draw_more(db, scope.app, count, within=window)


def _goal(scope: Scope, estimate: Estimate, unread: int) -> Goal:
    apps = (each for each in scope.snapshot.labels if each.app == scope.app)
    health = next((d for app in apps for d in app.dimensions if d.dimension == estimate.dimension), None)
    if estimate.basis == "live" and estimate.value is not None and estimate.high is not None:
        rate, counted = Interval(estimate.value, estimate.low or 0.0, estimate.high), estimate.labels
        reached = rate.high - rate.low <= scope.settings.labels.target_width
        needed = 0 if reached else max(1, health.labels_needed if health else 0)
    else:
        # An estimate leaves out a day until a few of its labels are in, but those are progress all the same.
        rate, reached, counted = None, False, min(health.live if health else 0, estimate.labels)
        needed = max(0, scope.settings.analysis.min_labels - counted) or estimate.labels_needed
    return Goal(
        dimension=estimate.dimension,
        rate=rate,
        labels=counted + unread,
        remaining=max(0, needed - unread),
        reached=reached,
        coverage=max(_LEAST_COVERAGE, estimate.coverage or 1.0),
    )


def _to_draw(goals: list[Goal], min_labels: int, queued: int) -> int:
    without_interval = [goal for goal in goals if goal.rate is None]
    needed = max((goal.remaining / goal.coverage for goal in without_interval or goals), default=min_labels)
    wanted = math.ceil(round(needed * _SPARE, 6))
    return max(0, (min(wanted, _MOST_TO_NARROW) if goals and not without_interval else wanted) - queued)
