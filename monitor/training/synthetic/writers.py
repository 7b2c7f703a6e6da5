"""The language models that write synthetic questions and answers."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Protocol

import torch
from transformers import AutoModelForSeq2SeqLM

from monitor.config.evaluators import EvaluatorSettings
from monitor.config.judges import JudgeSettings
from monitor.errors import MonitorError
from monitor.evaluators.llm.client import ChatClient
from monitor.evaluators.llm.replies import ReplyError
from monitor.judges.hub import locate
from monitor.judges.models.pretrained import encodable, load_pretrained
from monitor.judges.models.runtime import Runtime

log = logging.getLogger(__name__)

LOCAL_MODEL = "google/flan-t5-base@7bcac572ce56db69c1ea7c8af255c5d7c9672fc2"
_MOST_NEW_TOKENS = 48
_TEMPERATURE = 0.8
_INSTRUCTION = "Reply with the requested text alone, in one or two sentences."


class Writer(Protocol):
    name: str

    def write(self, prompts: Sequence[str], seed: int | None = None) -> list[str]:
        """Samples with a seed, and else takes the likeliest text. A prompt that failed gets ""."""


class LocalWriter:
    def __init__(self, source: str, settings: JudgeSettings) -> None:
        files = locate(source)
        self.name = files.source
        model, self._tokenizer, _ = load_pretrained(AutoModelForSeq2SeqLM, files, settings)
        self._device = Runtime.choose(settings).device
        self._model = model.to(self._device)  # In full precision, as T5 overflows in fp16.

    def write(self, prompts: Sequence[str], seed: int | None = None) -> list[str]:
        inputs = self._tokenizer([encodable(prompt) for prompt in prompts], padding=True, return_tensors="pt")
        sampling = {} if seed is None else {"do_sample": True, "temperature": _TEMPERATURE, "top_p": 0.95}
        with torch.random.fork_rng(), torch.inference_mode():
            torch.manual_seed(seed or 0)
            written = self._model.generate(
                **inputs.to(self._device), max_new_tokens=_MOST_NEW_TOKENS, **sampling
            )
        return [text.strip() for text in self._tokenizer.batch_decode(written, skip_special_tokens=True)]


class EndpointWriter:
    def __init__(self, settings: EvaluatorSettings) -> None:
        self.name = f"{settings.model} at {settings.endpoint}"
        self._settings = settings

    def write(self, prompts: Sequence[str], seed: int | None = None) -> list[str]:
        return asyncio.run(self._write(prompts, 0 if seed is None else _TEMPERATURE))

    async def _write(self, prompts: Sequence[str], temperature: float) -> list[str]:
        chats = [
            [{"role": "system", "content": _INSTRUCTION}, {"role": "user", "content": p}] for p in prompts
        ]
        async with ChatClient(self._settings) as client:
            requests = (client.complete(chat, temperature=temperature) for chat in chats)
            replies = await asyncio.gather(*requests, return_exceptions=True)
        failures = [reply for reply in replies if isinstance(reply, BaseException)]
        for failure in failures:
            if not isinstance(failure, ReplyError):
                raise failure
        if len(failures) == len(replies):
            raise MonitorError(f"no request succeeded ({failures[0]}): run the command again to go on")
        if failures:
            log.warning("%d requests failed: %s", len(failures), failures[0])
        return ["" if isinstance(reply, BaseException) else reply.text.strip() for reply in replies]
