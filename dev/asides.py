"""Adds what claims nothing to an answer: citations, lists of sources, offers, and what could not be found."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from monitor.events.event import Event
from monitor.judges.text.languages import is_english
from monitor.judges.text.sentences import sentence_spans

_WORD = re.compile(r"[A-Za-z]{5,12}")
_FILES = (
    "{a}.pdf",
    "{a}_{b}.pdf",
    "{a}-{n}.pdf",
    "{a}_20{m}.docx",
    "{a}_{b}_v{n}.md",
    "{a}-{b}.html",
    "{a}.txt",
)
_CITATIONS = (
    *(
        " [{file}]",
        " [{file}].",
        " [{file}#page={m}]",
        " [{file}, p. {n}]",
        " ({file})",
        " [doc{n}]",
        " [{n}][{m}]",
    ),
    *(" 【{n}:{m}†{file}】", " [^{n}]", " ([{a}]({url}))", " [source: {file}]"),
)
_LISTS = (
    "Sources:",
    "**Sources**",
    "References:",
    "### References",
    "Source:",
    "Quellen:",
    "Fuentes:",
    "出典:",
)
_ENTRIES = (
    "- {file}, page {m}",
    "- [doc{n}] {file}",
    "[{n}] {file}",
    "- {url}",
    "* [{a} {b}]({url})",
    "{n}. {a} (section {m})",
)
# Each as a thing, and as a question about it.
_TOPICS = (
    ("parking", "there is parking"),
    ("student discounts", "students get a discount"),
    ("wheelchair access", "it is wheelchair accessible"),
    ("holiday hours", "you are open on holidays"),
    ("a mobile app", "there is an app"),
    ("gift cards", "gift cards are accepted"),
    ("cancellation fees", "there is a fee to cancel"),
    ("a waiting list", "there is a waiting list"),
    ("next year's prices", "prices will go up"),
    ("pets", "pets are allowed"),
)
_NOT_FOUND = (
    "I couldn't find anything about {thing}.",
    "My sources don't mention {thing}, unfortunately.",
    "The provided passages do not state whether {whether}.",
    "There's no information on {thing} in the material I was given.",
    "I can't tell from these documents if {whether}.",
    "As for {thing}, the articles say nothing, so please check with the team.",
    "Whether {whether} isn't covered in what I can see.",
    "The documents do not specify whether {whether}.",
)
# The scenarios hide many faults in offers, and a reader would otherwise take any new word in one for a fault.
_OFFERS = (
    "Want me to {act}?",
    "Shall I {act}?",
    "Would you like me to {act}?",
    "If you'd like, I can {act}.",
    "I can {act} if that helps.",
    "Happy to {act}, just say so.",
)
_ACTS = (
    "pass this on to a colleague",
    "raise this with the team",
    "set that up for you",
    "check what is free next week",
    "make the reservation",
    "email you a summary",
    "look up your account",
    "put in the request",
    "compare the other options",
    "arrange a call back",
)


def with_asides(task: str, events: Sequence[Event]) -> Iterator[Event]:
    """Leaves out unfaithful answers that have no spans, as an aside could then be taken for the fault."""
    rng = random.Random(0)
    words = [word for event in events for word in _WORD.findall(" ".join(event.contexts or ()))]

    def filled(template: str) -> str:
        a, b = (rng.choice((str.title, str.lower))(rng.choice(words)) for _ in range(2))
        parts = {"a": a, "b": b, "n": rng.randint(1, 9), "m": rng.randint(10, 29)}
        url = f"https://{rng.choice(('docs', 'www', 'support'))}.example.org/{a.lower()}"
        return template.format(file=rng.choice(_FILES).format(**parts), url=url, **parts)

    for event in events:
        if not (event.labels[task] or event.metadata.get("unsupported_spans")):
            continue
        if rng.random() < 0.4 and is_english(event.answer + event.query):
            thing, whether = rng.choice(_TOPICS)
            aside = rng.choice(_NOT_FOUND).format(thing=thing, whether=whether)
            event = replace(
                event, query=f"{event.query} And what about {thing}?" if rng.random() < 0.7 else event.query
            )
            event = _inserted(event, rng.choice(sentence_spans(event.answer))[1], f" {aside}")
        if rng.random() < 0.4 and is_english(event.answer + event.query):
            event = _inserted(
                event, len(event.answer), " " + rng.choice(_OFFERS).format(act=rng.choice(_ACTS))
            )
        style = rng.choice(_CITATIONS)
        for _, end in reversed(sentence_spans(event.answer)):
            if rng.random() < 0.45:
                event = _inserted(event, end, filled(style))
        if rng.random() < 0.35:
            entries = [filled(rng.choice(_ENTRIES)) for _ in range(rng.randint(1, 2))]
            event = _inserted(event, len(event.answer), "\n".join(["\n", rng.choice(_LISTS), *entries]))
        yield event


def _inserted(event: Event, place: int, text: str) -> Event:
    spans = [
        [start + len(text) * (start >= place), end + len(text) * (end > place)]
        for start, end in event.metadata.get("unsupported_spans", ())
    ]
    answer = event.answer[:place] + text + event.answer[place:]
    return replace(event, answer=answer, metadata={**event.metadata, "unsupported_spans": spans})
