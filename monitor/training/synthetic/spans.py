"""Where a text differs from the one that it was made from."""

from monitor.judges.text.marks import pieces
from monitor.judges.text.sentences import Span


def changed_span(before: str, after: str) -> Span:
    """From the first changed word of `after` to the last. If words were only dropped, those beside them."""
    spans = pieces(after)
    old, new = (
        [text[start:end] for start, end in own] for text, own in ((before, pieces(before)), (after, spans))
    )
    first = _shared(old, new)
    last = len(new) - _shared(old[first:][::-1], new[first:][::-1])
    changed = spans[first:last] or spans[max(0, first - 2) : last + 2]
    return (changed[0][0], changed[-1][1]) if changed else (-1, 1)


def _shared(one: list[str], other: list[str]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((index for index, (left, right) in enumerate(pairs) if left != right), len(pairs))
