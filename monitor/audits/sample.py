"""Which scored events the daemon hands to the evaluators."""

from dataclasses import asdict

from sqlite_utils import Database

from monitor.audits.budget import AuditPace
from monitor.config import Settings, seconds
from monitor.evaluators.catalogue import usual_calls
from monitor.evaluators.llm.replies import Usage
from monitor.stats.draws import keyed_draws
from monitor.store import assessment_queue, state
from monitor.store import events as stored_events
from monitor.store.database import transaction
from monitor.times import HOUR

_STATE = "evaluators.sample"
_KEY_NAME = "evaluators"
_EVENTS_AT_ONCE = 5_000


class AuditSample:
    """An event is drawn if a keyed hash of its id is below the current probability.

    An event that was drawn for labelling is always taken, so its weight is 1."""

    def __init__(self, db: Database, settings: Settings, now: float) -> None:
        self._settings, self._max_wait = settings.evaluators, seconds(settings.labels.max_wait)
        self.key = state.secret(db, _KEY_NAME)
        self._names = sorted(self._settings.names)
        stored = state.get(db, _STATE)
        self._cursor = stored["cursor"] if stored else 0
        if stored and stored["names"] == self._names:
            self._since, self.pace = stored["since"], AuditPace(**stored["pace"])
        else:
            # New evaluators start with the last hour, and not with all that the store holds.
            self._since = now - HOUR
            self._cursor = max(self._cursor, assessment_queue.last_before(db, self._since))
            self.pace = AuditPace.guess(now, sum(map(usual_calls, self._names)))
        self.probability: float | None = None

    def draw(self, db: Database, spent: Usage, now: float, *, more_to_come: bool) -> bool:
        """Draws from newly scored traffic into the queue. Returns whether more traffic waits."""
        last = max(self._cursor, stored_events.settled_seq(db))
        events = assessment_queue.traffic(db, self._cursor, last, _EVENTS_AT_ONCE)
        unseen = assessment_queue.count_traffic(db, self._cursor, last)
        last = events[-1][0] if unseen > len(events) else last
        for_labels = assessment_queue.awaiting_labels(db, self._since, last, self._max_wait)
        if not events and not for_labels:
            self._cursor = last
            return False
        with transaction(db):
            if events:
                self.pace.record_traffic(len(events), now)
                queued = assessment_queue.length(db) + len(for_labels)
                self.probability = chance = self.pace.probability(
                    self._settings,
                    spent,
                    unseen=max(unseen, len(events)),
                    queued=queued,
                    more_to_come=more_to_come,
                )
                drawn = (seq for seq, app, id_ in events if keyed_draws(self.key, app, id_)[0] < chance)
                assessment_queue.add(db, drawn, chance)
            assessment_queue.add(db, for_labels, 1.0)
            stored = {"names": self._names, "since": self._since, "cursor": last, "pace": asdict(self.pace)}
            state.put(db, _STATE, stored)
        self._cursor = last
        return unseen > len(events)
