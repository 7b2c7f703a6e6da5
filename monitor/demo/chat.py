"""The demo's records as a chat assistant logs them: in Markdown, with whole articles and earlier turns."""

import random
import re
from typing import Any

from monitor.demo.help_centre import articles, contents
from monitor.events.event import ANSWER_FAITHFULNESS

_FIGURE = re.compile(r"\b\d+(?: working| hotel)?(?: (?!in\b)\w+)?")
_WITH_HISTORY = 0.2


def as_chat(record: dict[str, Any]) -> dict[str, Any]:
    """What it adds to the answer is supported by the contexts, so the record's labels stay true."""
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
