"""The training loop: seeded, stopped early, and resumed from its checkpoint."""

import hashlib
import logging
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from monitor.errors import MonitorError
from monitor.judges.models.classifier import Classifier, Runner
from monitor.judges.models.runtime import Runtime
from monitor.judges.models.tokens import Tokens
from monitor.terminal import progress_bar
from monitor.training.examples import Example, Target

log = logging.getLogger(__name__)

_POOL = 512  # Rows sorted together. More would make each step's rows too much alike.
_WARM_UP = 0.05
_BOOSTS = {"marks": 20, "lora_": 10}  # Weights that start from nothing learn this many times faster.
_CHECKS_AN_EPOCH = 2
_PATIENCE = 2
_SECONDS_BETWEEN_CHECKPOINTS = 60

Row = tuple[Tokens, tuple[Target, ...]]


@dataclass(frozen=True, slots=True)
class Recipe:
    learning_rate: float
    accumulation: int = 2  # Forward passes in one step.
    seed: int = 0
    rows: int = 16  # Inputs of similar length in one forward pass.


class FineTuning:
    """Trains every weight that is not frozen, but no embedding."""

    def __init__(self, classifier: Classifier, runtime: Runtime, recipe: Recipe, checkpoint: Path) -> None:
        self._classifier = classifier.to(runtime.device)
        self._runtime, self._recipe, self._checkpoint = runtime, recipe, checkpoint
        for module in classifier.modules():
            if isinstance(module, torch.nn.Embedding):
                module.requires_grad_(False)
        self._weights = {
            name: weights for name, weights in classifier.named_parameters() if weights.requires_grad
        }
        by_boost = defaultdict(list)
        for name, weights in self._weights.items():
            by_boost[next((boost for part, boost in _BOOSTS.items() if part in name), 1)].append(weights)
        groups = [{"params": weights, "boost": boost} for boost, weights in by_boost.items()]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=0.0, fused=True)
        self._scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.dtype == torch.float16)

    def run(self, epochs: Sequence[Sequence[Example]], validation: Sequence[Example]) -> None:
        """Leaves the classifier with the weights that did best on `validation`."""
        rng = random.Random(self._recipe.seed)
        steps = [step for epoch in epochs for step in self._steps(epoch, rng)]
        job = hashlib.sha256(repr((self._recipe, steps, validation)).encode())
        for weights in self._weights.values():
            job.update(weights.detach().cpu().numpy().tobytes())
        state = self._resume(job.hexdigest())
        checks = _CHECKS_AN_EPOCH * len(epochs)
        check_after = {round(len(steps) * check / checks) for check in range(1, checks + 1)}
        saved_at = time.monotonic()
        with progress_bar("Training", len(steps), "steps") as bar:
            bar.n = bar.last_print_n = bar.initial = state["step"]  # Not `update`, which would skew the rate.
            while state["step"] < len(steps) and state["worse"] < _PATIENCE:
                done = (state["step"] + 0.5) / len(steps)
                self._step(steps[state["step"]], min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)))
                state["step"] += 1
                bar.update()
                if state["step"] in check_after:
                    self._check(state, validation)
                if state["step"] in check_after or time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._save(state)
                    saved_at = time.monotonic()
        if not state["best"]:
            raise MonitorError("training diverged: try a lower --learning-rate")
        self._classifier.load_state_dict(state["best"], strict=False)

    def _steps(self, examples: Sequence[Example], rng: random.Random) -> list[list[list[Row]]]:
        tokens = self._classifier.tokenize([example.pair for example in examples])
        rows = [
            (row, example.targets)
            for row, example in zip(tokens, examples, strict=True)
            if len(row.ids) <= self._classifier.longest
        ]
        rng.shuffle(rows)
        batches, size = [], self._recipe.rows
        for start in range(0, len(rows), _POOL):
            pool = sorted(rows[start : start + _POOL], key=lambda row: -len(row[0].ids))
            batches += [pool[index : index + size] for index in range(0, len(pool), size)]
        rng.shuffle(batches)
        size = self._recipe.accumulation
        return [batches[start : start + size] for start in range(0, len(batches), size)]

    def _step(self, batches: list[list[Row]], rate_share: float) -> None:
        self._runtime.recover()
        while not self._accumulate(batches):
            self._optimizer.zero_grad()
        for group in self._optimizer.param_groups:
            group["lr"] = self._recipe.learning_rate * group["boost"] * rate_share
        self._scaler.unscale_(self._optimizer)
        torch.nn.utils.clip_grad_norm_(self._weights.values(), 1.0)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()

    def _accumulate(self, batches: list[list[Row]]) -> bool:
        """Accumulates one step's gradients. If memory runs out, lowers the budget and returns False."""
        total = sum(map(len, batches))
        for batch in batches:
            length = len(batch[0][0].ids)
            parts = -(-len(batch) // max(1, self._runtime.token_budget // length))
            for rows in (batch[part::parts] for part in range(parts)):
                try:
                    with self._runtime.precision():
                        logits = self._classifier([tokens for tokens, _ in rows])
                    losses = [
                        _loss(own, row.spans, targets)
                        for own, (row, targets) in zip(logits, rows, strict=True)
                    ]
                    torch.autograd.backward(self._scaler.scale(torch.stack(losses).sum() / total))
                except (RuntimeError, MemoryError) as error:
                    self._runtime.shrink(error, len(rows), length)
                    return False
        return True

    def _check(self, state: dict[str, Any], validation: Sequence[Example]) -> None:
        logits = Runner(self._classifier, self._runtime).span_logits([example.pair for example in validation])
        loss = 0.0
        for own, (_, targets) in zip(map(torch.tensor, logits), validation, strict=True):
            spans = [[] if logit == torch.inf else [index] for index, logit in enumerate(own.tolist())]
            loss += _loss(own, spans, targets).item() / len(validation)
        log.info("step %d: validation loss %.4f", state["step"], loss)
        if loss < state["best_loss"]:
            best = {name: weights.detach().cpu().clone() for name, weights in self._weights.items()}
            state.update(best=best, best_loss=loss, worse=0)
        else:
            state["worse"] += 1

    def _resume(self, job: str) -> dict[str, Any]:
        if self._checkpoint.is_file():
            saved = torch.load(self._checkpoint, map_location="cpu", weights_only=True)
            if saved["state"]["job"] == job:
                self._classifier.load_state_dict(saved["weights"], strict=False)
                self._optimizer.load_state_dict(saved["optimizer"])
                self._scaler.load_state_dict(saved["scaler"])
                log.info("going on from step %d", saved["state"]["step"])
                return dict(saved["state"])
            log.warning("the data or options differ from those of %s: starting afresh", self._checkpoint)
        return {"job": job, "step": 0, "worse": 0, "best_loss": float("inf"), "best": {}}

    def _save(self, state: dict[str, Any]) -> None:
        self._checkpoint.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self._checkpoint.with_suffix(".part")
        parts = {"optimizer": self._optimizer.state_dict(), "scaler": self._scaler.state_dict()}
        torch.save({"state": state, "weights": self._weights, **parts}, unfinished)
        unfinished.replace(self._checkpoint)


def _loss(logits: torch.Tensor, spans: Sequence[Sequence[int]], targets: Sequence[Target]) -> torch.Tensor:
    """One input's. With many targets it counts for more, but not in proportion."""
    loss = logits[:0].sum()
    for target in targets:
        if places := sorted({place for index in target.spans for place in spans[index]}):
            own = logits[places]
            losses = binary_cross_entropy_with_logits(
                own, torch.full_like(own, target.label), reduction="none"
            )
            loss = loss + target.on_worst * losses[own.argmin()] + target.on_all * losses.mean()
    return loss / max(1, len(targets)) ** 0.5  # type: ignore[no-any-return]
