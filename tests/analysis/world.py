"""A store with simulated traffic, and the engine over it."""

import numpy as np

from dev import simulated
from dev.simulated import DAY, HOUR, MONDAY
from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import load_snapshot
from monitor.config import Settings

FAITHFULNESS = "answer_faithfulness"


def at(hour):
    return MONDAY + hour * HOUR


class World:
    """Each call of `serve` adds the next hours of traffic."""

    def __init__(self, db, seed=0, **analysis):
        self.db, self.rng, self.hour = db, np.random.default_rng(seed), 0
        self.settings = Settings.model_validate({"analysis": {"windows": ["24h"], **analysis}})
        self.restart()

    def restart(self):
        self.engine = Engine(self.db, self.settings)

    def events(self, hours, rate=0.9, *, per_hour=200, start=None, auroc=0.9, **options):
        """Spread evenly over the next hours, or those from `start`."""
        events = simulated.traffic(
            self.rng,
            1,
            per_day=hours * per_hour * 1.2,
            faithful=lambda _: rate,
            **{"cycle": 0, "bursts": False, "auroc": auroc, **options},
        )
        events = events[: round(hours * per_hour)]
        events.times = at(
            (self.hour if start is None else start) + hours * (np.arange(len(events)) + 0.5) / len(events)
        )
        self.hour += hours if start is None else 0
        return events

    def store(self, events, *, labelled=0.0, **options):
        seqs = simulated.store_traffic(self.db, events, **options)
        if np.any(labelled):
            simulated.label_at_random(
                self.db, self.rng, events, seqs, labelled, app=options.get("app", "default")
            )
        return seqs

    def serve(self, hours, rate=0.9, *, labelled=0.0, variants=None, **options):
        events = self.events(hours, rate, **options)
        self.store(events, labelled=labelled, variants=variants)
        return events

    def analyse(self, **options):
        simulated.analyse(self.engine, at(self.hour), **options)
        return self.snapshot()

    def snapshot(self):
        return load_snapshot(self.db, self.settings)

    def estimate(self, window=None, segment="", dimension=FAITHFULNESS):
        return self.analyse().estimate("default", dimension, window, segment)

    def firing(self):
        return {(state.name, state.subject) for state in self.analyse().firing}

    def state(self, name, dimension=FAITHFULNESS):
        states = self.analyse().alert_states
        return next(
            each for each in states if (each.name, each.dimension, each.segment) == (name, dimension, "")
        )

    def skip(self, days):
        self.hour += days * DAY / HOUR
