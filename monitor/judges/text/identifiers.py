"""Keeps order numbers, ticket numbers and dates from steering a query's embedding."""

import re
from hashlib import sha256

VERSION_SUFFIX = "+n"  # Of the embeddings. Change it with any change to `scrambled`.

# Words with a digit, and runs of them as in 2026-03-02. Not \w, which would take a whole Chinese sentence.
_WITH_DIGITS = re.compile(r"(?<![A-Za-z])[A-Za-z]*+\d[\dA-Za-z]*+(?:[-/.,:][A-Za-z]*+\d[\dA-Za-z]*+)*+")
_FEWEST_DIGITS = 3  # Shorter ones, as in "iPhone 15", more often name a subject.


def scrambled(query: str) -> str:
    """Puts a number that is as good as random in place of each long one, so that none rises with time.

    One fixed mask would make all questions of one form equal, and drift counts equal questions once."""
    number = str(10_000 + int.from_bytes(sha256(query.encode(errors="replace")).digest()) % 90_000)
    return _WITH_DIGITS.sub(
        lambda word: number if sum(map(str.isdigit, word[0])) >= _FEWEST_DIGITS else word[0], query
    )
