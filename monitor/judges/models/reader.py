"""Runs a DeBERTa-v3 NLI model as a reader: one pass scores all the pairs that differ only in their span."""

from collections.abc import Sequence

import torch

from monitor.config.judges import JudgeSettings
from monitor.errors import InputError
from monitor.judges.card import Blueprint
from monitor.judges.models.classifier import Classifier
from monitor.judges.models.deberta import SpanHead, is_deberta_v3
from monitor.judges.models.pretrained import encodable, padded, sent
from monitor.judges.models.tokens import Tokens
from monitor.judges.text.pairs import MOST_SPANS, Pair

_LONGEST_INPUT = 1536  # Its positions are relative, so it reads beyond the 512 tokens of its pretraining.
_LENGTH_STEP = 16  # The CPU's matrix library builds and caches code for each shape.


class SpanClassifier(Classifier):
    def __init__(self, blueprint: Blueprint, settings: JudgeSettings) -> None:
        super().__init__(blueprint, settings.model_copy(update={"good_labels": ("entailment",)}))
        if not is_deberta_v3(self.model):
            raise InputError(f"{blueprint.card.base} cannot be a reader, as it is no DeBERTa-v3")
        self.longest = _LONGEST_INPUT
        self.head = SpanHead(self.model, self.longest)
        self.model.get_input_embeddings().half()  # As it is published, and most of the model's memory.
        self.requires_grad_(False)

    def tokenize(self, pairs: Sequence[Pair]) -> list[Tokens]:
        sharing: dict[tuple[str, str], list[int]] = {}
        for index, pair in enumerate(pairs):
            sharing.setdefault((encodable(pair.text), encodable(pair.subject)), []).append(index)
        tokens = []
        for indices, encoding in zip(
            sharing.values(), self._tokenizer.encode_batch(list(sharing)), strict=True
        ):
            ends = {
                position: end
                for position, (side, (_, end)) in enumerate(
                    zip(encoding.sequence_ids, encoding.offsets, strict=True)
                )
                if side == 1
            }
            for first in range(0, len(indices), MOST_SPANS):
                own = indices[first : first + MOST_SPANS]
                ranges = (pairs[index].span or (0, len(pairs[index].subject)) for index in own)
                spans = [
                    [position for position, end in ends.items() if low < end <= high] for low, high in ranges
                ]
                tokens.append(Tokens(encoding.ids, [], [], own, spans))
        return tokens

    def forward(self, batch: Sequence[Tokens]) -> torch.Tensor:
        device = self.marks.device
        ids = padded([tokens.ids for tokens in batch], device, self._pad)
        ids = torch.nn.functional.pad(ids, (0, -ids.shape[1] % _LENGTH_STEP), value=self._pad)
        mask = torch.arange(ids.shape[1]) < torch.tensor([[len(tokens.ids)] for tokens in batch])
        spans = torch.zeros(len(batch), MOST_SPANS, ids.shape[1], dtype=torch.bool)
        for row, tokens in zip(spans, batch, strict=True):
            for marked, positions in zip(row, tokens.spans, strict=False):
                marked[list(positions)] = True
        first = int(spans.flatten(0, 1).any(0).byte().argmax())
        spans = spans[..., first - first % _LENGTH_STEP :]
        return self._log_odds(
            self.head(self.model, ids, sent(mask, device), sent(spans.contiguous(), device))
        )
