"""What an OpenAI-compatible endpoint answers."""

import json
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from operator import add, sub
from typing import Any

from pydantic import AliasPath, BaseModel, Field, FiniteFloat, NonNegativeInt, ValidationError

from monitor.config.evaluators import EvaluatorSettings

_BYTES_PER_TOKEN = 3  # English has about four, so guesses err on the high side.
# Tokenizers split at least this finely: into words, runs of punctuation, and a few digits or ideographs.
_TOKEN_AT_MOST = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\d_]{1,20}|\d{1,3}|[^\w\s]+(?=\s)")
_SMALLEST_WINDOW = 1_000
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)


class ReplyError(Exception):
    """No usable reply came, so the assessment is missing. The message never quotes logged text."""


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def cost(self, prices: EvaluatorSettings) -> float:
        return (self.input_tokens * prices.input_price + self.output_tokens * prices.output_price) / 1e6

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, astuple(self), astuple(other)))


class _Alternative(BaseModel):
    token: str
    logprob: FiniteFloat | None = None


class Token(BaseModel):
    token: str
    top_logprobs: list[_Alternative] | None = None  # The likeliest tokens in its place.


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    usage: Usage  # Guessed from the texts' lengths where the endpoint does not count.
    truncated: bool = False
    tokens: Sequence[Token] = ()
    counted: bool = False  # The endpoint itself counted the prompt's tokens.

    def json(self) -> dict[str, Any]:
        """The JSON object in the reply, whatever fences, prose or thinking surround it."""
        text = _THINKING.sub("", self.text)
        # Only the first object: one inside a broken object, or after it, may be quoted from the logged text.
        if start := re.search(r'\{\s*["}]', text):
            try:
                found: dict[str, Any] = json.JSONDecoder(strict=False).raw_decode(text, start.start())[0]
                return found
            except (ValueError, RecursionError):
                pass
        if self.truncated:
            raise ReplyError("the reply was cut off at max_tokens")
        raise ReplyError("the reply is not JSON" if text.strip() else "the reply is empty")


class _Message(BaseModel):
    content: str | None = None


def _at(key: str, *path: str | int) -> Any:
    return Field(default=None, validation_alias=AliasPath(key, *path))


class _Completion(BaseModel):
    message: _Message = Field(validation_alias=AliasPath("choices", 0, "message"))
    finish_reason: str | None = _at("choices", 0, "finish_reason")
    tokens: list[Token] | None = _at("choices", 0, "logprobs", "content")
    input_tokens: NonNegativeInt | None = _at("usage", "prompt_tokens")
    output_tokens: NonNegativeInt | None = _at("usage", "completion_tokens")


def guess_tokens(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)


def check_prompt_was_read(reply: Reply, prompt: str) -> None:
    """Ollama drops the start of a prompt that overflows its window, and only its count of tokens shows it."""
    counted = reply.usage.input_tokens
    fewest = len(_TOKEN_AT_MOST.findall(prompt))
    # A prompt that was barely too long is cut to the window, or to half of it, which is a power of two.
    fills_a_window = counted > _SMALLEST_WINDOW and any(
        each.bit_count() == 1 for each in (counted, counted - 2)
    )
    if reply.counted and (fewest > max(counted, _SMALLEST_WINDOW) or fills_a_window):
        raise ReplyError(
            f"the endpoint cut the prompt short, at {counted:,} tokens: give the model a larger window"
        )


def read_reply(body: bytes, guessed_input_tokens: int) -> Reply:
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        raise ReplyError("the endpoint's answer is not a chat completion") from None
    text, counted = completion.message.content or "", completion.input_tokens
    usage = Usage(1, counted or guessed_input_tokens, completion.output_tokens or guess_tokens(text))
    return Reply(text, usage, completion.finish_reason == "length", completion.tokens or (), bool(counted))
