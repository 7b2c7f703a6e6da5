"""The words that set some texts apart from others."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress

from monitor.judges.text.words import words

_KEYWORDS = 5
_SHORTEST = 3


def keywords(inside: Sequence[str], outside: Sequence[str]) -> list[str]:
    """The words most typical of `inside`, by KL divergence. A word in only one text is never shown."""
    spellings: dict[str, str] = {}
    counts = []
    for group in (inside, outside):
        texts_with = Counter[str]()
        for text in group:
            own = words(text)
            found = dict(compress(zip(own.keys, map(str.lower, own.spellings), strict=True), own.is_content))
            texts_with.update(key for key in found if key.isalpha() and len(key) >= _SHORTEST)
            for key, spelling in found.items():
                spellings.setdefault(key, spelling)
        counts.append(texts_with)
    weights = {
        key: count * math.log(count / len(inside) * (len(outside) + 1) / (counts[1][key] + 0.5))
        for key, count in counts[0].items()
        if count > 1
    }
    ranked = sorted((key for key in weights if weights[key] > 0), key=lambda key: -weights[key])
    return [spellings[key] for key in ranked[:_KEYWORDS]]
