"""The local models behind RAGAS's metrics. Imports torch."""

import threading
from collections.abc import Sequence

from scipy.special import expit

from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.judges.card import find_embedder, find_judge
from monitor.judges.loading import Loader
from monitor.judges.models.embedder import Embedder
from monitor.judges.reader_scoring import ReaderJudge
from monitor.judges.scoring import claim_logits
from monitor.judges.text.evidence import Check, SentenceIndex
from monitor.judges.text.passes import stated


class LocalEncoders:
    def __init__(self, nli_model: str, settings: JudgeSettings) -> None:
        settings = settings.model_copy(update={"cache_entries": 0})
        loader = Loader(settings)
        blueprint = find_judge(ANSWER_FAITHFULNESS, nli_model, settings)
        self._judge = loader.part(blueprint)
        self._embedder = Embedder(find_embedder(settings), settings, loader.runtime)
        self._one_at_a_time = threading.Lock()
        self.version = f"{blueprint.version}+{self._embedder.version}"

    def support(self, claims: Sequence[str], query: str, contexts: Sequence[str]) -> list[float]:
        with self._one_at_a_time:
            if isinstance(self._judge, ReaderJudge):
                events = [
                    Event(id="", query=query, answer=claim, contexts=tuple(contexts)) for claim in claims
                ]
                return [score.value or 0.0 for score in self._judge.score(events, list(map(stated, claims)))]
            evidence = SentenceIndex(query, contexts)
            pairs = [evidence.check(claim).pair for claim in claims]
            logits = dict(zip(pairs, self._judge.scorer.logits(pairs), strict=True))
        checks = [Check(pair, verbatim=False) for pair in pairs]  # The model decides every claim.
        return [float(each) for each in expit(claim_logits(checks, logits, self._judge.card.calibration))]

    def cosines(self, text: str, others: Sequence[str]) -> list[float]:
        with self._one_at_a_time:
            first, *rest = self._embedder.embed([text, *others])
        return [float(first @ vector) for vector in rest]
