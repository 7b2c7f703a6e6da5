"""The articles of the fictional help centre."""

import random
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any


@dataclass(frozen=True, slots=True)
class Article:
    id: str
    topic: str
    text: str
    questions: tuple[str, ...]
    answer: str
    wrong_answers: tuple[str, ...]


@cache
def contents(file: str = "help_centre.toml") -> dict[str, Any]:
    return tomllib.loads(files("monitor.demo").joinpath(file).read_text(encoding="utf-8"))


def phrases(kind: str) -> list[str]:
    return list(contents()["phrases"][kind])


@cache
def articles() -> tuple[Article, ...]:
    chance = random.Random(0)
    written: list[Article] = []
    for fact in contents()["facts"]:
        for subject in contents()["subjects"][fact["subject"]]:
            right, *wrong = chance.sample(fact["values"], len(fact["values"]))
            written.append(
                Article(
                    id=f"{fact['topic']}-{len(written)}",
                    topic=fact["topic"],
                    text=fact["article"].format(subject=subject, value=right),
                    questions=tuple(question.format(subject=subject) for question in fact["questions"]),
                    answer=fact["answer"].format(subject=subject, value=right),
                    wrong_answers=tuple(fact["answer"].format(subject=subject, value=each) for each in wrong),
                )
            )
    return tuple(written)


@cache
def broken_article() -> Article:
    given = contents()["broken"]
    invented = tuple(f"{given['answer']} {each}" for each in given["inventions"])
    return Article(given["id"], "prices", given["text"], tuple(given["questions"]), given["answer"], invented)
