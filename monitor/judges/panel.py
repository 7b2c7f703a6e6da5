"""The three judges and the query embedding, loaded together."""

from collections.abc import Sequence
from pathlib import Path

from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE, DIMENSIONS, Event
from monitor.judges.card import find_embedder, find_judges
from monitor.judges.judgement import Judgement
from monitor.judges.loading import Loader
from monitor.judges.models.embedder import Embedder
from monitor.judges.models.runtime import share_cores
from monitor.judges.text import identifiers
from monitor.judges.text.answers import Answer
from monitor.judges.text.once import one_batch


class Panel:
    def __init__(self, settings: JudgeSettings) -> None:
        share_cores(settings.processes)
        loader = Loader(settings)
        self.blueprints = blueprints = find_judges(settings)
        self.versions = {dimension: blueprint.version for dimension, blueprint in blueprints.items()}
        self.judges = {dimension: loader.judge(blueprint) for dimension, blueprint in blueprints.items()}
        self._embedder = Embedder(find_embedder(settings), settings, loader.runtime)
        self.embedding_version = self._embedder.version + identifiers.VERSION_SUFFIX
        self.device = loader.runtime.device.type

    @one_batch()
    def judge(self, events: Sequence[Event]) -> list[Judgement]:
        # Readers with the same weights read an answer alike, and so do all the judges that are no readers.
        answers: dict[Path | None, list[Answer]] = {}
        scores = {}
        for dimension in (ANSWER_RELEVANCE, ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE):
            judge, blueprint = self.judges[dimension], self.blueprints[dimension]
            reader = blueprint.delta if blueprint.card.reader else None
            if reader not in answers:
                answers[reader] = judge.answers(events)
            scores[dimension] = judge.score(events, answers[reader])
        best_read = answers[next(filter(None, answers), None)]
        embeddings = self._embedder.embed([identifiers.scrambled(event.standalone_query) for event in events])
        return [
            Judgement(
                {dimension: scores[dimension][index] for dimension in DIMENSIONS}, answer.refusal, vector
            )
            for index, (answer, vector) in enumerate(zip(best_read, embeddings, strict=True))
        ]
