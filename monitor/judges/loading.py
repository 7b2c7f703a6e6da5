"""Builds judges from their blueprints. Judges that use the same model share one copy of it."""

from dataclasses import replace
from functools import cache, partial

import torch

from monitor.config.judges import JudgeSettings
from monitor.events.event import CONTEXT_RELEVANCE
from monitor.judges.card import RERANKER, Blueprint, Card, models_of
from monitor.judges.hub import locate
from monitor.judges.models.classifier import Classifier, Runner
from monitor.judges.models.embedder import Embedder
from monitor.judges.models.reader import SpanClassifier
from monitor.judges.models.runtime import Runtime
from monitor.judges.reader_scoring import ReaderJudge
from monitor.judges.routing import RoutedJudge
from monitor.judges.scoring import Judge
from monitor.judges.text.close_reading import CloseReading
from monitor.judges.text.passages import Embed
from monitor.judges.text.passes import LARGE_ROOM, SMALL_ROOM, Passes
from monitor.judges.text.reading import WordReading


class Loader:
    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self.runtime = Runtime.choose(settings)
        lowered = settings.precision in ("auto", "int8")
        self._halved = self.runtime.halved() if lowered else self.runtime
        self._quantized = self.runtime.quantized() if lowered else self.runtime
        self._for_ranking = self._for_reading = self._halved
        if self._quantized.dtype == torch.int8:
            # Each text is read alone. Padding changes a sum's last digit, which rounding to int8 magnifies.
            self._for_ranking = replace(self._quantized, token_budget=1)
            self._for_reading = replace(self._for_ranking, between=self._halved.dtype)
        self._readers: dict[object, Runner] = {}
        self._ranker = cache(self._load_ranker)
        self._finder = cache(self._load_finder)

    def judge(self, blueprint: Blueprint) -> Judge | RoutedJudge:
        """Downloads every model now, so that no event waits for one, but loads some only when needed."""
        models_of(blueprint)
        english = self.part(blueprint)
        if others := blueprint.other_languages:
            return RoutedJudge(blueprint.card.dimension, english, cache(partial(self.part, others)))
        return english

    def part(self, blueprint: Blueprint, classifier: Classifier | None = None) -> Judge:
        """The judge without its part for other languages, on `classifier` if that is loaded already."""
        card = blueprint.card
        if classifier:
            scorer = Runner(classifier, self.runtime_for(card), self._settings.cache_entries)
        else:
            scorer = self._reader(blueprint) if card.reader else self.runner(blueprint)
        if not card.reader:
            return Judge(card, scorer, WordReading(card.english_only))
        if not (card.reader.ranker and card.reader.finder):
            return ReaderJudge(card, scorer, WordReading(card.english_only), Passes(SMALL_ROOM))
        reading = CloseReading(scorer, partial(self._ranker, card.reader.ranker))
        passes = Passes(LARGE_ROOM, partial(self._finder, card.reader.finder))
        second = self._reader(blueprint.second) if blueprint.second else None
        return ReaderJudge(card, scorer, reading, passes, second)

    def _reader(self, blueprint: Blueprint) -> Runner:
        if (key := (blueprint.base.folder, blueprint.delta)) not in self._readers:
            self._readers[key] = self.runner(blueprint)
        return self._readers[key]

    def runner(self, blueprint: Blueprint) -> Runner:
        classifier = self.classifier(blueprint).requires_grad_(False)
        small = self._quantized if self._takes_int8(blueprint) else self.runtime
        runtime = self._for_reading if blueprint.card.reader else small
        return Runner(classifier, runtime, self._settings.cache_entries)

    def classifier(self, blueprint: Blueprint, *, to_train: bool = False) -> Classifier:
        if blueprint.card.reader:
            return SpanClassifier(blueprint, self._settings)
        return Classifier(blueprint, self._settings, to_train=to_train)

    def runtime_for(self, card: Card) -> Runtime:
        """Where it trains."""
        return self._halved if card.reader else self.runtime

    def _takes_int8(self, blueprint: Blueprint) -> bool:
        """Unasked, only weights that are known to bear it."""
        is_shipped = blueprint.card.base == RERANKER and not blueprint.delta
        return is_shipped or self._settings.precision == "int8"

    def _load_ranker(self, source: str) -> Runner:
        blueprint = Blueprint(Card(dimension=CONTEXT_RELEVANCE, base=source), locate(source), None, "")
        classifier = self.classifier(blueprint).requires_grad_(False)
        return Runner(classifier, self._for_ranking, self._settings.cache_entries)

    def _load_finder(self, source: str) -> Embed:
        return Embedder(locate(source), self._settings, self._halved).embed
