"""The classifiers as an evaluator, so that an audit of a file can set them beside the others."""

import asyncio
from dataclasses import replace
from typing import Self

from monitor.config.evaluators import CLASSIFIERS
from monitor.config.judges import JudgeSettings
from monitor.evaluators.contract import Assessment, fingerprint
from monitor.events.event import Event
from monitor.judges.judgement import Judges
from monitor.judges.start import load_judges


class Classifiers:
    name = CLASSIFIERS

    def __init__(self, judges: Judges) -> None:
        self.version = fingerprint(dict(judges.versions))[:12]
        self.metrics = {dimension: dimension for dimension in judges.versions}
        self._judges = judges
        self._one_at_a_time = asyncio.Lock()

    @classmethod
    def load(cls, settings: JudgeSettings) -> Self:
        return cls(load_judges(settings))

    async def assess(self, event: Event) -> Assessment:
        async with self._one_at_a_time:
            [judgement] = await asyncio.to_thread(self._judges.judge, [replace(event, scores={})])
        scores = {dimension: score.value for dimension, score in judgement.scores.items()}
        return Assessment(self.name, self.version, scores, {"refusal": judgement.refusal})
