"""Runs any sequence classifier or NLI model on pairs of texts, giving the log-odds of yes for each."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from monitor.config.judges import JudgeSettings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.judges.card import Blueprint
from monitor.judges.models import bert
from monitor.judges.models.cache import BatchCache
from monitor.judges.models.deltas import apply_delta
from monitor.judges.models.pretrained import (
    encodable,
    load_pretrained,
    longest_input,
    padded,
    whole_text_tokenizer,
)
from monitor.judges.models.runtime import Runtime, TextTooLongError
from monitor.judges.models.tokens import MarkedText, Tokens, tokenize
from monitor.judges.models.word_pieces import word_pieces
from monitor.judges.text.pairs import Logits, Mark, Pair

log = logging.getLogger(__name__)

_SHORTEST_TO_HALVE = 128  # Tokens. A device that cannot hold these has stopped working.


class Classifier(torch.nn.Module):
    def __init__(self, blueprint: Blueprint, settings: JudgeSettings, *, to_train: bool = False) -> None:
        super().__init__()
        card = blueprint.card
        model, tokenizer, missing = load_pretrained(
            AutoModelForSequenceClassification, blueprint.base, settings, "auto" if card.reader else "float32"
        )
        if missing and not (to_train or blueprint.delta):
            raise InputError(
                f"{card.base} is no trained classifier: name it in judges.base_model and run `judge train`"
            )
        self.model: Any = model
        # Added to the word embeddings. Zero, and so without effect, until it is trained.
        self.marks = torch.nn.Parameter(torch.zeros(len(Mark), model.get_input_embeddings().embedding_dim))
        if blueprint.delta:
            apply_delta(blueprint.delta, self)
        self.longest = longest_input(model, tokenizer)
        self._reads_marks = (to_train and card.dimension == ANSWER_FAITHFULNESS) or bool(self.marks.any())
        self._tokenizer = whole_text_tokenizer(tokenizer)
        self._tokenize = word_pieces(self._tokenizer, settings.cache_entries) or partial(
            tokenize, self._tokenizer
        )
        self._pad = tokenizer.pad_token_id or 0
        self._has_types = "token_type_ids" in tokenizer.model_input_names
        labels = {label.lower(): int(index) for index, label in model.config.id2label.items()}
        self._good = _good_output(labels, settings.good_labels, card.base)
        is_nli, checks_claims = "entailment" in labels, card.dimension == ANSWER_FAITHFULNESS
        self._hypothesis = "This answers the question: " if is_nli and not checks_claims else ""
        usual_order = not (is_nli or checks_claims)
        self._subject_first = usual_order if card.subject_first is None else card.subject_first

    def tokenize(self, pairs: Sequence[Pair]) -> list[Tokens]:
        """Tokenizes without truncating, so a result may be longer than `longest`."""
        return self._tokenize([self._sides(pair) for pair in pairs])

    def _sides(self, pair: Pair) -> tuple[MarkedText, MarkedText]:
        subject_marks, text_marks = (pair.subject_marks, pair.text_marks) if self._reads_marks else (b"", b"")
        subject = MarkedText(self._hypothesis + encodable(pair.subject), subject_marks)
        text = MarkedText(encodable(pair.text), text_marks)
        return (subject, text) if self._subject_first else (text, subject)

    def forward(self, batch: Sequence[Tokens]) -> torch.Tensor:
        """A row of log-odds for each input, in which `Tokens.spans` finds the verdicts."""
        device = self.marks.device
        ids = padded([tokens.ids for tokens in batch], device, self._pad)
        types = padded([tokens.types for tokens in batch], device)
        mask = padded([[1] * len(tokens.ids) for tokens in batch], device)
        embedded = self.model.get_input_embeddings()(ids)
        if self._reads_marks:
            marks = padded([tokens.marks for tokens in batch], device)
            embedded = embedded + torch.nn.functional.embedding(marks, self.marks)
        if bert.is_plain_bert(self.model):
            logits = bert.classify(self.model, embedded, types, mask.bool())
        else:
            # Models that pool at their last token need the ids themselves.
            takes_marks = self._reads_marks and not self.model.config.is_encoder_decoder
            inputs = {"inputs_embeds": embedded} if takes_marks else {"input_ids": ids}
            if self._has_types:
                inputs["token_type_ids"] = types
            logits = self.model(**inputs, attention_mask=mask).logits
        return self._log_odds(logits.float())[:, None]

    def _log_odds(self, logits: torch.Tensor) -> torch.Tensor:
        if logits.shape[-1] == 1:
            return logits[..., 0]
        # By slices, since a list of indices would be copied to the GPU and wait for it.
        others = torch.cat([logits[..., : self._good], logits[..., self._good + 1 :]], -1)
        return logits[..., self._good] - others.logsumexp(-1)


class Runner:
    """Scores pairs in batches of like length, and remembers the results."""

    def __init__(self, classifier: Classifier, runtime: Runtime, cache_entries: int = 0) -> None:
        self._classifier = runtime.place(classifier)
        self._runtime = runtime
        self._cached = BatchCache(self._compute, cache_entries)

    def logits(self, pairs: Sequence[Pair]) -> list[float]:
        return [float(each[0]) for each in self._cached(pairs)]

    def span_logits(self, pairs: Sequence[Pair]) -> list[Logits]:
        return self._cached(pairs)

    def _compute(self, pairs: list[Pair], longest: int | None = None) -> list[Logits]:
        tokens, longest = self._classifier.tokenize(pairs), longest or self._classifier.longest
        fitting = [index for index, row in enumerate(tokens) if len(row.ids) <= longest]
        logits: dict[int, Logits] = {}
        if lengths := [len(tokens[index].ids) for index in fitting]:
            try:
                outputs = self._runtime.map_batches(
                    lengths, lambda rows: self._classifier([tokens[fitting[row]] for row in rows])
                )
            except TextTooLongError as error:
                if max(lengths) < _SHORTEST_TO_HALVE:
                    raise
                log.warning("%s: it is read in halves, which is less accurate", error)
                return self._compute(pairs, max(lengths) - 1)
            for index, output in zip(fitting, outputs.tolist(), strict=True):
                spans = ([output[place] for place in span] for span in tokens[index].spans)
                logits[index] = np.array([min(span, default=np.inf) for span in spans], np.float32)
        return [
            logits[index] if index in logits else self._in_halves(pair) for index, pair in enumerate(pairs)
        ]

    def _in_halves(self, pair: Pair) -> Logits:
        """Scores a pair that is too long by the text's better half, or by the subject's worse half."""
        subject, text, subject_marks, text_marks, spans, _ = pair
        middle = max(len(subject), len(text)) // 2
        halves = (slice(middle), slice(middle, None))
        if len(text) >= len(subject):
            parts = [pair._replace(text=text[half], text_marks=text_marks[half]) for half in halves]
            return np.asarray(np.max(self._compute(parts), axis=0))
        # A span outside a half has no token there, and so the other half decides.
        moved = tuple((start - middle, end - middle) for start, end in spans)
        parts = [
            pair._replace(subject=subject[half], subject_marks=subject_marks[half], spans=own)
            for half, own in zip(halves, (spans, moved), strict=True)
        ]
        return np.asarray(np.min(self._compute(parts), axis=0))


def _good_output(labels: dict[str, int], good_labels: Sequence[str], name: str) -> int:
    if len(labels) == 1:
        return 0
    for label in good_labels:
        if label.lower() in labels and (
            len(labels) == 2 or label.lower() != "label_1" or len(good_labels) == 1
        ):
            return labels[label.lower()]
    raise InputError(f"{name} has the outputs {', '.join(labels)}: name the good one in judges.good_labels")
