import random

import pytest
from tokenizers import Tokenizer
from tokenizers.pre_tokenizers import Metaspace

from monitor.judges.card import RERANKER
from monitor.judges.hub import locate
from monitor.judges.models.tokens import MarkedText, tokenize
from monitor.judges.models.word_pieces import WordPieces, word_pieces

pytestmark = pytest.mark.slow

BITS = [
    *"  \n\t\u00a0\u200b\0\u0301.'-İß保修한😀ﬁ",
    " ",
    "kettle",
    "Unwarranted",
    "3.50",
    "naïve",
    "[SEP]",
    "x" * 101,
]


@pytest.fixture
def tokenizer():
    return Tokenizer.from_file(str(locate(RERANKER).folder / "tokenizer.json"))


def as_lists(rows):
    return [[list(part) for part in row] for row in rows]


@pytest.mark.parametrize("cache_entries", [0, 50, 50_000])
def test_word_by_word_gives_the_tokens_and_marks_of_the_whole_text(tokenizer, cache_entries):
    rng, by_word = random.Random(0), WordPieces(tokenizer, cache_entries)

    def side(marked):
        text = "".join(rng.choices(BITS, k=rng.randrange(30)))
        return MarkedText(text, bytes(rng.choices(range(8), k=len(text))) if marked else b"")

    for count in range(30):
        pairs = [(side(index % 2), side(index % 2)) for index in range(count)]
        assert as_lists(by_word(pairs)) == as_lists(tokenize(tokenizer, pairs))


def test_a_word_is_tokenized_once_until_the_memory_is_full(tokenizer):
    read = []

    class Watched:
        def encode(self, text, *pair, **options):
            read.extend(text.split())
            return tokenizer.encode(text, *pair, **options)

    by_word = WordPieces(Watched(), cache_entries=10)
    for text in ("kettle toaster kettle", "toaster kettle", "x" * 100, "kettle"):
        by_word([(MarkedText("Why?", b""), MarkedText(text, b""))])
    assert (read.count("toaster"), read.count("kettle")) == (1, 2)


def test_only_berts_tokenizer_is_used_word_by_word(tokenizer):
    assert word_pieces(tokenizer, 10) is word_pieces(Tokenizer.from_str(tokenizer.to_str()), 10) is not None
    with_phrase = Tokenizer.from_str(tokenizer.to_str())
    with_phrase.add_tokens(["new york"])
    tokenizer.pre_tokenizer = Metaspace()
    assert word_pieces(tokenizer, 10) is word_pieces(with_phrase, 10) is None
