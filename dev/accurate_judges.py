"""The recipe of the accurate profile's judges: two readers for every task, and a second reader.

No test file is opened. Nor are WiCE, SummEdits, ePQA and ALCE, which show what to expect on new traffic."""

from dev.asides import with_asides
from dev.near_misses import across_languages, one_change
from dev.readers import (
    CHAT,
    EXPLANATIONS,
    FOREIGN_CHAT,
    FOREIGN_SHORT,
    LONG_ANSWERS,
    LONG_CHAT,
    SHORT,
    Part,
    Source,
)
from dev.written.chat import OWN_WORDS, REFUSAL, SMALL_TALK
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE
from monitor.judges.card import EMBEDDERS, OTHER_LANGUAGES, READER_FORMAT, RERANKER, SECOND_READER, Reader

_XQUAD = "more/xquad_pairs.jsonl.xz"
_ENGLISH_HELPERS = Reader(ranker=RERANKER, finder=EMBEDDERS["fast"], format=READER_FORMAT)
SECOND = Part(
    "second",
    SECOND_READER.name,
    "MoritzLaurer/deberta-v3-large-zeroshot-v2.0@cf44676c28ba7312e5c5f8f8d2c22b3e0c9cdae2",
    _ENGLISH_HELPERS,
    [
        Source(ANSWER_FAITHFULNESS, CHAT, 6130, 130),
        Source(ANSWER_FAITHFULNESS, OWN_WORDS, 2160, 100),
        Source(ANSWER_FAITHFULNESS, LONG_ANSWERS, 180, 48),
        Source(ANSWER_FAITHFULNESS, FOREIGN_CHAT, 1290, 72),
        Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 1100, 90),
        Source(ANSWER_FAITHFULNESS, "more/ragtruth_extra_train.jsonl.gz", 140, 0),
        Source(ANSWER_FAITHFULNESS, "more/attributionbench_dev.jsonl.gz", 500, 50),
        Source(ANSWER_FAITHFULNESS, "more/factcheck_bench.jsonl.gz", 440, 0),
        Source(ANSWER_FAITHFULNESS, SHORT, 2100, 0),
        Source(ANSWER_FAITHFULNESS, FOREIGN_SHORT, 200, 0),
        Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 180, 0, one_change),
        Source(ANSWER_FAITHFULNESS, CHAT, 110, 0, with_asides),
    ],
    rank=48,
)
PARTS = (
    Part(
        "english",
        ".",
        "MoritzLaurer/deberta-v3-base-zeroshot-v2.0@8e7e5af5983a0ddb1a5b45a38b129ab69e2258e8",
        _ENGLISH_HELPERS,
        [
            Source(ANSWER_FAITHFULNESS, CHAT, 7190, 130),
            Source(ANSWER_FAITHFULNESS, OWN_WORDS, 2160, 100),
            Source(ANSWER_FAITHFULNESS, LONG_CHAT, 190, 30),
            Source(ANSWER_FAITHFULNESS, LONG_ANSWERS, 0, 48),
            Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 2810, 90),
            Source(ANSWER_FAITHFULNESS, "more/ragtruth_extra_train.jsonl.gz", 110, 0),
            Source(ANSWER_FAITHFULNESS, "more/attributionbench_dev.jsonl.gz", 520, 50),
            Source(ANSWER_FAITHFULNESS, "more/factcheck_bench.jsonl.gz", 1010, 0),
            Source(ANSWER_FAITHFULNESS, SHORT, 3660, 100),
            Source(ANSWER_FAITHFULNESS, EXPLANATIONS, 150, 0),
            Source(CONTEXT_RELEVANCE, "more/squad2_dev_half.jsonl.gz", 750, 30),
            Source(CONTEXT_RELEVANCE, "more/selqa_dev.jsonl.gz", 850, 50),
            Source(CONTEXT_RELEVANCE, "clapnq_dev.jsonl", 380, 50),
            Source(CONTEXT_RELEVANCE, SHORT, 2570, 70),
            Source(CONTEXT_RELEVANCE, CHAT, 260, 40),
            Source(CONTEXT_RELEVANCE, EXPLANATIONS, 200, 0),
            Source(ANSWER_RELEVANCE, "more/feedbackqa_dev.jsonl.xz", 700, 100),
            Source(ANSWER_RELEVANCE, "more/feedbackqa_train.jsonl.xz", 120, 0),
            Source(ANSWER_RELEVANCE, SHORT, 2730, 120),
            Source(ANSWER_RELEVANCE, CHAT, 290, 50),
            Source(ANSWER_RELEVANCE, EXPLANATIONS, 600, 50),
            Source(REFUSAL, "more/refusals_delucionqa.jsonl.gz", 300, 30),
            Source(REFUSAL, SHORT, 1040, 60),
            Source(REFUSAL, CHAT, 440, 40),
            Source(SMALL_TALK, SHORT, 290, 20),
            Source(SMALL_TALK, CHAT, 140, 0),
            Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 130, 0, one_change),
            Source(ANSWER_FAITHFULNESS, CHAT, 260, 0, with_asides),
        ],
    ),
    Part(
        "multilingual",
        OTHER_LANGUAGES,
        "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7@b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
        Reader(
            ranker="cross-encoder/mmarco-mMiniLMv2-L12-H384-v1@1427fd652930e4ba29e8149678df786c240d8825",
            finder=EMBEDDERS["accurate"],
            format=READER_FORMAT,
        ),
        [
            Source(ANSWER_FAITHFULNESS, FOREIGN_CHAT, 4200, 72),
            Source(ANSWER_FAITHFULNESS, CHAT, 1120, 0),
            Source(ANSWER_FAITHFULNESS, "ragtruth_qa_train.jsonl", 160, 0),
            Source(ANSWER_FAITHFULNESS, "more/jhars.jsonl.gz", 50, 0),
            Source(ANSWER_FAITHFULNESS, FOREIGN_SHORT, 1050, 80),
            Source(ANSWER_FAITHFULNESS, FOREIGN_SHORT, 200, 0, one_change),
            Source(ANSWER_FAITHFULNESS, FOREIGN_CHAT, 100, 0, with_asides),
            Source(ANSWER_FAITHFULNESS, SHORT, 1280, 0),
            Source(CONTEXT_RELEVANCE, "more/nomiracl_multi_train.jsonl.xz", 2020, 200),
            Source(CONTEXT_RELEVANCE, "more/squad2_es_dev.jsonl.gz", 150, 0),
            Source(CONTEXT_RELEVANCE, _XQUAD, 150, 15),
            Source(CONTEXT_RELEVANCE, FOREIGN_SHORT, 780, 60),
            Source(CONTEXT_RELEVANCE, FOREIGN_CHAT, 70, 25),
            Source(CONTEXT_RELEVANCE, SHORT, 400, 0),
            Source(ANSWER_RELEVANCE, "more/feedbackqa_dev.jsonl.xz", 100, 25),
            Source(ANSWER_RELEVANCE, FOREIGN_SHORT, 870, 90),
            Source(ANSWER_RELEVANCE, FOREIGN_CHAT, 130, 36),
            Source(ANSWER_RELEVANCE, SHORT, 1240, 0),
            Source(REFUSAL, FOREIGN_SHORT, 480, 60),
            Source(REFUSAL, FOREIGN_CHAT, 380, 40),
            Source(REFUSAL, SHORT, 400, 0),
            Source(SMALL_TALK, FOREIGN_SHORT, 210, 20),
            Source(SMALL_TALK, FOREIGN_CHAT, 110, 0),
            Source(ANSWER_FAITHFULNESS, _XQUAD, 1130, 0, across_languages),
            Source(CONTEXT_RELEVANCE, _XQUAD, 200, 0, across_languages),
            Source(ANSWER_RELEVANCE, _XQUAD, 440, 20, across_languages),
        ],
    ),
)
