"""An answer and its passages, laid out for reading, with each sentence tied to its closest match."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

import msgspec
from markupsafe import Markup

from monitor.analysis.cases.matching import closest
from monitor.judges.judgement import Claim
from monitor.judges.text.sentences import sentence_spans
from monitor.web.markdown import Mark, render
from monitor.web.views.answers import Texts

_LISTED_ANSWER, _LISTED_PASSAGES = 6_000, 30_000  # Characters that a list shows of each event.
_MOST_SENTENCES = 300  # That can be chosen. Each is compared with all of the passages.
_JSON_START = re.compile(r'\{\s*"|\[\s*[{\["]')
_SHORTEST_JSON, _JSON_TRIES = 40, 50
_MOST_GROWTH = 10  # Indenting grows with the square of the depth.
_ENCODER = msgspec.json.Encoder(decimal_format="number")
_END = Markup("</span>")


@dataclass(frozen=True, slots=True)
class AnswerView:
    answer: Markup
    answer_length: int  # How much of it is shown.
    passages: list[tuple[str, Markup]]  # Each with the name of its source, if that is known.
    sources: Sequence[str]  # Names that do not pair up with the passages.
    instructions: Markup
    is_cut: bool


def answer_view(texts: Texts, claims: Sequence[Claim], *, whole: bool) -> AnswerView:
    contexts, names = texts.contexts or (), texts.context_ids or ()
    full = [*map(_with_json_laid_out, contexts), texts.instructions or ""]
    answer, sources = (texts.answer, full) if whole else (texts.answer[:_LISTED_ANSWER], _shortened(full))
    spans = sentence_spans(answer)[:_MOST_SENTENCES]
    parts = [(number, *span) for number, source in enumerate(sources) for span in sentence_spans(source)]
    matches = closest(
        texts.query,
        [answer[start:end] for start, end in spans],
        [sources[number][start:end] for number, start, end in parts],
    )
    marks: list[list[Mark]] = [[] for _ in sources]
    for match in {each for each in matches if each is not None}:
        number, start, end = parts[match]
        marks[number].append(Mark(start, end, Markup('<span data-part="{}">').format(match), _END))
    sentence = Markup('<span data-sentence="{}" data-match="{}">')
    sentences = [
        Mark(*span, sentence.format(number, "" if match is None else match), _END)
        for number, (span, match) in enumerate(zip(spans, matches, strict=True))
    ]
    *passages, instructions = map(render, sources, marks)
    paired = len(names) == len(contexts)
    return AnswerView(
        answer=render(answer, [*sentences, *_claim_marks(claims)]),
        answer_length=len(answer),
        passages=list(zip(names if paired else [""] * len(passages), passages, strict=True)),
        sources=() if paired else names,
        instructions=instructions,
        is_cut=(answer, sources) != (texts.answer, full),
    )


def _claim_marks(claims: Sequence[Claim]) -> Iterator[Mark]:
    for number, claim in enumerate(claims, 1):
        label = Markup("<sup>{}</sup>").format(number) if len(claims) > 1 else ""
        yield Mark(claim.start, claim.end, Markup("<mark>"), Markup("</mark>"), label)
    for words in (words for claim in claims for words in claim.words):
        yield Mark(words.start, words.end, Markup('<span class="wrong">'), _END, must_show=True)


def _shortened(sources: Sequence[str]) -> list[str]:
    """Cuts the longest, to one length."""
    room, lengths = _LISTED_PASSAGES, sorted(map(len, sources), reverse=True)
    while lengths and lengths[-1] * len(lengths) <= room:
        room -= lengths.pop()
    most = room // len(lengths) if lengths else _LISTED_PASSAGES
    return [source if len(source) <= most else f"{source[:most]} …" for source in sources]


def _with_json_laid_out(passage: str) -> str:
    """Indents each JSON value in a block of code, whether it is the whole passage or follows some words."""
    if "```" in passage and not _JSON_START.match(passage.lstrip()):
        return passage
    # With Decimal, 1850.00 stays as it was written.
    decoder = json.JSONDecoder(parse_float=Decimal, parse_constant=str, object_pairs_hook=_without_loss)
    pieces, position = [], 0
    for _ in range(_JSON_TRIES):
        if not (found := _JSON_START.search(passage, position)):
            break
        try:
            value, end = decoder.raw_decode(passage, found.start())
            indented = msgspec.json.format(_ENCODER.encode(value), indent=2).decode()
        except (ValueError, ArithmeticError, RecursionError):  # As when it was cut off. The rest stays.
            break
        in_a_row = "|" in passage[passage.rfind("\n", 0, found.start()) + 1 : found.start()]
        length = end - found.start()
        if in_a_row or length < _SHORTEST_JSON or len(indented) > _MOST_GROWTH * length:
            pieces.append(passage[position:end])
        else:
            pieces += [passage[position : found.start()], f"\n```\n{indented}\n```\n"]
        position = end
    return "".join([*pieces, passage[position:]])


def _without_loss(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found
