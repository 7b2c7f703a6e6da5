"""Training rows for the second reader, which reads a few sentences of a long answer and not all."""

import random
from collections.abc import Sequence

from monitor.events.event import ANSWER_FAITHFULNESS, Event
from monitor.judges.judgement import Score
from monitor.judges.reader_scoring import ReaderJudge, read_again
from monitor.judges.text.answers import Statement
from monitor.judges.text.passes import stated
from monitor.judges.text.words import content_keys
from monitor.training.examples import Example, token_examples, touches

_READ_WHOLE = 1200  # Characters. A short event teaches more for its tokens if all of it is judged.


def second_examples(judge: ReaderJudge, events: Sequence[Event]) -> list[Example]:
    rng, found = random.Random(0), []
    for event in events:
        passes = judge.passes.first(event, stated(event.answer))
        if not isinstance(passes, Score) and len(passes[0].pair.text + event.answer) > _READ_WHOLE:
            doubted = _doubted(event, rng)
            passes = judge.passes.second(event, doubted, passes[0].passages) if doubted else []
        found += token_examples(event, passes, judge.scorer) if passes else []
    return found


def _doubted(event: Event, rng: random.Random) -> list[Statement]:
    """A wrong sentence if there is one, and true ones with many new words, which a first reader doubts."""
    known = content_keys(" ".join(event.contexts or ()))
    statements = sorted(
        stated(event.answer).statements,
        key=lambda each: -rng.random() * (1 + len(content_keys(each.text) - known)),
    )
    spans, most = event.metadata.get("unsupported_spans") or (), read_again(len(statements))
    if not (spans or event.labels[ANSWER_FAITHFULNESS] or len(statements) <= most):
        return []  # The fault could be in a sentence that is left out.
    wrong = [each for each in statements if touches(each, spans)]
    return [*wrong[:1], *(each for each in statements if each not in wrong)][:most]
