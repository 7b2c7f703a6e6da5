"""The Documents page, on traffic in which the gaps and the bad documents are known."""

import random

import numpy as np
import pytest

from monitor.store import retention
from tests.fakes import make_event, store_scored
from tests.web.support import START, pages_alone

SUBJECTS = ("refund", "warranty", "delivery", "insurance", "hiring", "lessons")
MARKUP = "<img src=x>"


def events(count, change=lambda fields, chance: None, seed=0):
    """Questions on three subjects. Each retrieves its article and two others, and 8% go wrong each way."""
    chance, noise = random.Random(seed), np.random.default_rng(seed)
    for number in range(count):
        names = [f"doc{each}" for each in chance.sample(range(30), 3)]
        fields = {
            "subject": chance.choice(SUBJECTS[:3]),
            "names": names,
            "answer": f"It is {names[0]}word.",
            "metadata": {},
            "scores": {
                name: 0.1 if chance.random() < 0.08 else 0.9
                for name in ("context_relevance", "answer_faithfulness")
            },
        }
        change(fields, chance)
        subject, names = fields.pop("subject"), tuple(fields.pop("names"))
        fields["metadata"]["embedding"] = (
            np.eye(16)[SUBJECTS.index(subject)] + 0.1 * noise.normal(size=16)
        ).tolist()
        usual = {
            "query": f"What about {subject} {number}?",
            "timestamp": START + number,
            "context_ids": names,
            "contexts": tuple(f"The text has {name}word. {MARKUP}" for name in names),
        }
        yield make_event(**usual | fields)


def faults(fields, chance):
    """Two gaps, a bad document beside a popular one, and one that is never used."""
    luck = chance.random()
    if luck < 0.04:
        fields["subject"], fields["metadata"]["refusal"] = "insurance", True
    elif luck < 0.06:
        fields["subject"], fields["scores"]["context_relevance"] = "hiring", 0.1
    elif luck < 0.12:
        fields["names"] = ["garbled", "popular"]
        fields["answer"] = "It is garbledword and popularword."
        fields["scores"]["answer_faithfulness"] = 0.1 if chance.random() < 0.7 else 0.9
    elif luck < 0.25:
        fields["names"].append("popular")
        fields["answer"] += " And popularword."
    elif luck < 0.35:
        fields["names"].append("filler")


@pytest.fixture
def found(db, db_path):
    def read(traffic):
        store_scored(db, traffic)
        with pages_alone(db_path) as client:
            return client.get("/v1/documents").json

    return read


def names(documents):
    return [each["name"] for each in documents]


@pytest.mark.slow
def test_the_page_names_each_fault_and_links_to_its_answers(db, db_path):
    traffic = list(events(1_200, faults))
    store_scored(db, traffic)
    refused = sum("insurance" in event.query for event in traffic)
    with pages_alone(db_path) as client:
        found, page = client.get("/v1/documents").json, client.get("/documents").page
        assert [gap["keywords"] for gap in found["gaps"]] == [["insurance"], ["hiring"]]
        assert found["gaps"][0]["people"] == found["gaps"][0]["refused"] == refused
        assert (names(found["unfaithful"]), names(found["unused"])) == (["garbled"], ["filler"])
        assert found["unfaithful"][0]["rate"]["low"] < 0.7 < found["unfaithful"][0]["rate"]["high"]
        assert f"garbledword. {MARKUP}" in page.select_one("#unfaithful").text
        assert not page.main.select("img")

        with db.conn:
            retention.erase_texts(db, list(range(1, 1_201)))
        assert "A gap whose texts are gone" in client.get("/documents").words
        assert names(client.get("/v1/documents").json["unfaithful"]) == ["garbled"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_faults_that_fall_at_random_blame_nothing(found, seed):
    calm = found(events(600, seed=seed))
    assert (calm["gaps"], calm["unfaithful"], calm["unused"], calm["documents"]) == ([], [], [], 30)


def test_small_counts_repeats_and_outages_blame_nothing(found):
    rare = [0.1] * 3 + [0.9] * 4  # Significant by itself, but not as one of thirty documents.

    def change(fields, chance):
        luck, scores = chance.random(), fields["scores"]
        if rare:
            fields["names"], scores["answer_faithfulness"] = ["rare"], rare.pop()
        elif luck < 0.1:
            fields.update(query="Again?", subject="refund", names=["repeated"])
            scores.update(answer_faithfulness=0.1, context_relevance=0.9)
        elif luck < 0.2:
            fields.update(subject="insurance", retrieval_status="error", names=[], metadata={"refusal": True})
        elif luck < 0.3:
            fields.update(subject="hiring", metadata={"refusal": True, "user_id": "one person"})

    calm = found(events(600, change))
    assert (calm["gaps"], calm["unfaithful"], calm["unused"]) == ([], [], [])


def test_one_question_that_many_ask_is_a_gap_and_unnamed_documents_go_by_their_text(found):
    def change(fields, chance):
        fields["context_ids"] = None
        if (luck := chance.random()) < 0.03:
            fields.update(query="Do you give lessons?", subject="lessons", names=[])
        elif luck < 0.08:
            fields["names"], fields["scores"]["answer_faithfulness"] = ["one", "two"], 0.1

    result = found(events(600, change))
    assert [(gap["examples"], "lessons" in gap["keywords"]) for gap in result["gaps"]] == [
        (["Do you give lessons?"], True)
    ]
    (bad,) = result["unfaithful"]
    assert (bad["name"][:5], len(bad["always_with"])) == ("text-", 1)


@pytest.mark.parametrize("question", ["Is it {}word?", "Is it {} or so?"])
def test_a_footer_is_never_useful_though_some_answers_are_a_bare_yes(found, question):
    def change(fields, chance):
        if chance.random() < 0.2:
            fields.update(answer="Yes.", query=question.format(fields["names"][0]))
        fields["names"].append("footer")

    assert names(found(events(600, change))["unused"]) == ["footer"]


def test_an_empty_store_says_so(db, db_path):
    with pages_alone(db_path) as client:
        assert "No scored events yet" in client.get("/documents").words
