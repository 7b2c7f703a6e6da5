"""Runs a DeBERTa-v3 NLI model as a reader, which gives a verdict on a subject and on each of its tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace

import torch
from safetensors.torch import load_file
from torch.nn import functional

from monitor.config.judges import JudgeSettings
from monitor.errors import InputError
from monitor.judges.card import Blueprint
from monitor.judges.models.classifier import Classifier
from monitor.judges.models.deberta import Encoder, is_deberta_v3
from monitor.judges.models.deltas import apply_delta
from monitor.judges.models.pretrained import encodable, padded, to_device
from monitor.judges.models.tokens import MarkedText, Tokens, token_marks
from monitor.judges.text.marks import Hint
from monitor.judges.text.pairs import Pair

_LONGEST_INPUT = 1792  # Its positions are relative, so it reads beyond the 512 tokens of its pretraining.
_LENGTH_STEP = 8  # The CPU's matrix library builds and caches code for each shape.
_VOCABULARY = "deberta.embeddings.word_embeddings.weight"
_PLACES = 16
_BIAS_SCALE = 10  # A single weight must move as fast as a vector of them does.


class SpanClassifier(Classifier):
    features: torch.Tensor

    def __init__(self, blueprint: Blueprint, settings: JudgeSettings) -> None:
        entails = settings.model_copy(update={"good_labels": ("entailment",)})
        super().__init__(replace(blueprint, delta=None), entails)
        if not is_deberta_v3(self.model):
            raise InputError(f"{blueprint.card.base} cannot be a reader, as it is no DeBERTa-v3")
        # Published in fp16, which the layers' matrices keep until a runtime casts them one by one.
        for name, weights in self.model.named_parameters():
            if name == _VOCABULARY:
                # From a mapping of their own, so that only the rows of words that occur take memory.
                weights.data = load_file(blueprint.base.folder / "model.safetensors")[name]
            elif weights.dim() == 1 or ".layer." not in name:
                weights.data = weights.data.float()
        self.longest = _LONGEST_INPUT
        self.encoder = Encoder(self.model, self.longest)
        features = [
            [mark % _PLACES == place for place in range(1, _PLACES)] + [mark & hint > 0 for hint in Hint]
            for mark in range(256)
        ]
        self.register_buffer("features", torch.tensor(features).float(), persistent=False)
        self.marks = torch.nn.Parameter(torch.zeros(len(features[0]), self.model.config.hidden_size))
        self.marks_bias = torch.nn.Parameter(torch.zeros(len(features[0])))
        if blueprint.delta:
            apply_delta(blueprint.delta, self, blueprint.beneath)
        self.requires_grad_(False)

    def tokenize(self, pairs: Sequence[Pair]) -> list[Tokens]:
        """`types` is 1 for the subject's tokens."""
        texts = [(encodable(pair.text), encodable(pair.subject)) for pair in pairs]
        rows = []
        for pair, encoding in zip(pairs, self._tokenizer.encode_batch(texts), strict=True):
            sides = MarkedText(pair.text, pair.text_marks), MarkedText(pair.subject, pair.subject_marks)
            types = [int(side == 1) for side in encoding.sequence_ids]
            row = Tokens(encoding.ids, types, token_marks(encoding, sides))
            if pair.spans:
                first = len(types) - 1 - sum(types)
                starts, ends = ([offsets[side] for offsets in encoding.offsets[first:-1]] for side in (0, 1))
                spans = [
                    range(first + bisect_right(ends, start), first + bisect_left(starts, end))
                    for start, end in pair.spans
                ]
                row = row._replace(spans=spans)
            rows.append(row)
        return rows

    def forward(self, batch: Sequence[Tokens]) -> torch.Tensor:
        """Each token's log-odds at its place. The first place has those of the subject's mean state."""
        device = self.marks.device
        lengths = [len(tokens.ids) for tokens in batch]
        spare = (0, -max(lengths) % _LENGTH_STEP)
        ids = functional.pad(
            padded([tokens.ids for tokens in batch], device, self._pad), spare, value=self._pad
        )
        types = functional.pad(padded([tokens.types for tokens in batch], device), spare)
        features = self.features[functional.pad(padded([tokens.marks for tokens in batch], device), spare)]
        mask = torch.arange(min(lengths), ids.shape[1]) < torch.tensor(lengths)[:, None]
        first = min(len(tokens.ids) - 1 - sum(tokens.types) for tokens in batch)
        first = max(1, first - first % _LENGTH_STEP)
        states = self.encoder(self.model, ids, to_device(mask, device), features @ self.marks, first)
        with torch.autocast(device.type, enabled=False):
            in_subject = types[:, None, first:].float()
            mean = in_subject @ states / in_subject.sum(-1, keepdim=True).clamp(min=1)
            pooled = functional.gelu(self.model.pooler.dense(torch.cat([mean, states], 1)))
            logits = self._log_odds(self.model.classifier(pooled))
            own = logits[:, 1:] + _BIAS_SCALE * features[:, first:] @ self.marks_bias
        return torch.cat([logits[:, :1], functional.pad(own, (first - 1, self.longest - ids.shape[1]))], 1)
