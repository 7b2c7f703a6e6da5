"""Questions to the fictional help centre. Each answer is built to be good or bad, so its labels are known."""

import random
import re
from dataclasses import dataclass
from typing import Any

from monitor.demo.help_centre import Article, articles, broken_article, contents, phrases
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE

NEW_TOPIC = "holidays"
_DISTRACTORS = 2
_INVENTED_FROM_THE_BROKEN_ARTICLE = 0.8
_FIGURE = re.compile(r"\b\d+(?: working| hotel)?(?: (?!in\b)\w+)?")
_WITH_HISTORY = 0.2


@dataclass(frozen=True, slots=True)
class Conditions:
    """The share of the traffic that has each trait, and the variant that it is tagged with."""

    new_topic: float = 0.0
    hallucinated: float = 0.06
    off_topic: float = 0.04
    retrieval_missed: float = 0.05
    unanswerable: float = 0.0  # Questions about insurance, on which there is no article.
    broken_article: float = 0.0
    variant: str = "v1"


def generate(chance: random.Random, conditions: Conditions) -> dict[str, Any]:
    """One record in the event format, with its true `labels`."""
    asked = _asked(chance, conditions)
    others = [each for each in articles() if each.topic not in (asked.topic, NEW_TOPIC)]
    distractors = chance.sample(others, _DISTRACTORS)
    missed = not asked.text or chance.random() < conditions.retrieval_missed
    retrieved = distractors if missed else chance.sample([asked, *distractors], _DISTRACTORS + 1)

    labels = {CONTEXT_RELEVANCE: int(not missed), ANSWER_RELEVANCE: 1, ANSWER_FAITHFULNESS: 1}
    if asked == broken_article() and chance.random() < _INVENTED_FROM_THE_BROKEN_ARTICLE:
        answer = chance.choice(asked.wrong_answers)
        labels[ANSWER_FAITHFULNESS] = 0
    elif asked.text and chance.random() < conditions.hallucinated:
        invented = f"{asked.answer} {chance.choice(phrases('inventions'))}"
        answer = invented if chance.random() < 0.4 else chance.choice(asked.wrong_answers)
        labels[ANSWER_FAITHFULNESS] = 0
    elif missed:
        answer = chance.choice(phrases("refusals"))
        labels[ANSWER_RELEVANCE] = 0
        del labels[ANSWER_FAITHFULNESS]
    elif chance.random() < conditions.off_topic:
        answer = distractors[0].answer
        labels[ANSWER_RELEVANCE] = 0
    else:
        answer = asked.answer
    question = [chance.choice(part) for part in (phrases("openings"), asked.questions, phrases("closings"))]
    return {
        "query": "".join(question),
        "contexts": [article.text for article in retrieved],
        "context_ids": [article.id for article in retrieved],
        "answer": answer,
        "variant": conditions.variant,
        "metadata": {"topic": asked.topic},
        "labels": labels,
    }


def _asked(chance: random.Random, conditions: Conditions) -> Article:
    """The article that answers the next question. One that nobody has written has no text."""
    luck = chance.random()
    if luck > 1 - conditions.unanswerable:
        return Article("", "insurance", "", tuple(phrases("unanswerable")), "", ())
    if luck > 1 - conditions.unanswerable - conditions.broken_article:
        return broken_article()
    is_new = luck < conditions.new_topic
    return chance.choice([each for each in articles() if (each.topic == NEW_TOPIC) == is_new])


def as_chat(record: dict[str, Any]) -> dict[str, Any]:
    """The record as a chat assistant logs it: in Markdown, with whole articles and earlier turns.

    What it adds to the answer is supported by the contexts, so the record's labels stay true."""
    chance, texts = random.Random(record["id"]), contents("chat.toml")
    by_id = {article.id: article for article in articles()}
    retrieved = [by_id.get(name) for name in record["context_ids"]]
    contexts = [
        f"## {texts[each.topic]['title']}\n{text}\n\n{texts[each.topic]['details']}" if each else text
        for each, text in zip(retrieved, record["contexts"], strict=True)
    ]
    answer = record["answer"]
    if ANSWER_FAITHFULNESS in record["labels"]:
        answer = _FIGURE.sub(r"**\g<0>**", answer, count=1)
    for number, each in enumerate(retrieved, 1):
        if each and record["answer"].startswith((each.answer, *each.wrong_answers)):
            answer = f"{answer.removesuffix('.')} [{number}].\n\n{chance.choice(texts[each.topic]['more'])}"
            break
    chat = {"contexts": contexts, "answer": answer, "instructions": texts["instructions"]}
    if chance.random() < _WITH_HISTORY:
        earlier = [chance.choice(articles()) for _ in range(chance.randint(1, 3))]
        turns = [
            turn for each in earlier for turn in (("user", each.questions[0]), ("assistant", each.answer))
        ]
        chat["history"] = [{"role": role, "content": content} for role, content in turns]
        chat["retrieval_query"] = record["query"]
    return record | chat
