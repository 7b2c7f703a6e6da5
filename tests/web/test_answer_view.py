"""Reading a long answer beside 20 kB of passages, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from dev.harness import daemon_settings
from monitor.events.event import ANSWER_FAITHFULNESS, Turn
from monitor.judges.judgement import Claim, Score, Words
from monitor.labels.draw import LabelSampler
from monitor.store import scores
from tests.fakes import make_event, store_scored
from tests.web.chromium import DESK, PHONE, TOO_WIDE, chromium, named_page
from tests.web.support import START, pages_alone

pytestmark = pytest.mark.slow

ROW = "| Overnight | **45 euros** |"
ANSWER = f"""Dogs travel **free** on deck [1].

| Cabin | Price |
|---|--:|
| Daytime | 20 euros |
{ROW}

Zebras! ![map](http://127.0.0.1:28999/map.png) [Go](javascript:alert(1)) <img src=x> [Terms](https://ferry.example)"""
FILLER = "The harbour office keeps lost luggage until the season ends. " * 65
MATCH = "An overnight cabin costs 54 euros."
EVENT = make_event(
    id="long",
    timestamp=START,
    query="Can my dog come, and what is a cabin?",
    answer=ANSWER,
    contexts=(f"Dogs travel free on deck. {FILLER}", *[FILLER] * 3, f"{FILLER}\n\n{MATCH}\n\n{FILLER}"),
    context_ids=("pets.md", "a", "b", "c", "<b>cabins.md"),
    history=tuple(Turn(("user", "assistant")[n % 2], f"Turn {n}.") for n in range(8)),
    instructions="Never promise a refund.",
)


@pytest.fixture
def visit(db, db_path):
    (seq,) = store_scored(db, [EVENT])
    start, wrong = ANSWER.index(ROW), ANSWER.index("45")
    claim = Claim(ROW, start, start + len(ROW), 0.1, "They differ.", (Words("45", wrong, wrong + 2),))
    scores.save_score(db, seq, ANSWER_FAITHFULNESS, "fake-1", Score(0.1, unsupported=(claim,)))
    LabelSampler(daemon_settings(db_path, labels={"overlap": 1})).draw_more(db, "default", 1)
    complaints = []
    with pages_alone(db_path) as client, chromium() as browser:

        def open_page(path, size):
            if "disagreements" in path:
                votes = {"Ann": 1, "Bob": 0}.items()
                client.post(
                    "/v1/labels", [{"id": "long", "annotator": n, ANSWER_FAITHFULNESS: v} for n, v in votes]
                )
            page = named_page(browser, client.url, "Ann", viewport=size)
            page.on("console", lambda message: complaints.append(message.text))  # As when a fetch is blocked.
            page.on("pageerror", lambda error: complaints.append(error))
            page.goto(client.url + path)
            page.locator(".view").scroll_into_view_if_needed()
            return page

        yield open_page
    assert complaints == []


def test_every_page_keeps_the_answer_in_view_and_brings_its_match_beside_it(visit):
    for path in ("/label", "/answers", "/event?id=long", "/label/disagreements"):
        page = visit(path, DESK)
        expect(page.locator(".said td")).to_have_text(["Daytime", "20 euros", "Overnight", "45 euros"])
        assert [each.get_attribute("href") for each in page.locator(".view a").all()] == [
            "https://ferry.example"
        ]
        assert (page.locator("main img").count(), "<img src=x>" in page.inner_text(".said")) == (0, True)
        folded = ("Turn 5.", "Turn 6.", EVENT.instructions)
        assert [page.get_by_text(text).is_visible() for text in folded] == [False, True, False]

        page.locator(".said td").get_by_text("Overnight").click()
        expect(page.locator(".match")).to_have_text(MATCH)
        for part in (".match", ".said", ".question", ".passage:has(.match) .source"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        expect(page.locator(".passage:has(.match) .source")).to_have_text("<b>cabins.md")
        assert page.evaluate(TOO_WIDE) == []
        marked = [page.locator(each).all_inner_texts() for each in ("mark", "mark .wrong")]
        assert marked == ([[], []] if "label" in path else [["Overnight", "45", " euros"], ["45"]])


def test_keys_step_through_the_sentences_and_give_no_label(visit):
    page = visit("/label", DESK)
    page.keyboard.press("j")
    expect(page.locator(".match")).to_have_text("Dogs travel free on deck.")
    for key in ("j", "j", "ArrowRight", "j"):
        page.keyboard.press(key)
    expect(page.locator(".hint")).to_have_text("No context shares a word with it.")
    page.keyboard.press("k")
    expect(page.get_by_text(MATCH)).to_be_in_viewport()
    page.keyboard.press("c")
    page.keyboard.type("jk")
    assert (page.inner_text(".match"), page.get_by_label("Comment").input_value()) == (MATCH, "jk")
    assert (page.locator("#labels :checked").count(), "They differ" in page.content()) == (0, False)


def test_on_a_phone_one_tap_moves_between_the_answer_and_its_passages(visit):
    page = visit("/label", PHONE)
    expect(page.locator(".passages")).to_be_hidden()
    page.locator(".said td").get_by_text("Overnight").click()
    expect(page.locator(".match")).to_be_in_viewport(ratio=0.99)
    expect(page.locator(".flip")).to_be_in_viewport(ratio=0.99)
    assert page.evaluate(TOO_WIDE) == []
    page.locator(".flip").click()
    expect(page.locator(".chosen").first).to_be_in_viewport()
    assert page.evaluate(TOO_WIDE) == []
    page.locator(".flip").click()
    expect(page.locator(".match")).to_be_in_viewport()
