"""Nobody's work is lost or changed unseen, in a real Chromium."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from monitor.store import labels
from monitor.store.analysis import baselines
from monitor.store.intake import rejects
from tests.analysis.world import World
from tests.fakes import make_event, store_scored
from tests.web.chromium import chromium, named_page, new_page, press
from tests.web.support import START, pages_alone
from tests.web.test_labelling import FAITHFUL, fill_queue, stored

pytestmark = pytest.mark.slow


@contextmanager
def visits(db_path, **sections):
    with pages_alone(db_path, **sections) as client, chromium() as browser:

        def visit(path, name=None):
            page = named_page(browser, client.url, name) if name else new_page(browser)
            page.goto(client.url + path)
            return page

        yield visit


def shown(page):
    return page.input_value("#labels [name=id]")


def filled_in(page):
    choices = [each.get_attribute("value") for each in page.locator("#labels :checked").all()]
    return choices, page.get_by_label("Comment").input_value()


def comment(page, text):
    page.get_by_label("Comment").fill(text)
    page.get_by_label("Comment").blur()


def click(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def test_undo_takes_back_the_last_action_and_returns_what_was_filled_in(db, db_path):
    fill_queue(db, db_path, 5)
    with visits(db_path) as visit:
        page, seen = visit("/label", "Ann"), []
        for keys in ("1-0", "s", "111", "1s"):
            seen.append(shown(page))
            comment(page, f"On {shown(page)}")
            press(page, keys)
        for choices, kept in [(["1"], 5), (["1"] * 3, 2), ([], 2), (["1", "", "0"], 0)]:
            press(page, "u")
            assert (shown(page), len(stored(db))) == (event := seen.pop(), kept)
            assert filled_in(page) == (choices, f"On {event}")
        assert db["label_comments"].count == 0
        press(page, "001")  # The first key saves nothing, though every question has an answer.
        assert sorted(value for *_, value in stored(db)) == [0, 0, 1]
        assert [row["comment"] for row in db["label_comments"].rows] == [f"On {event}"]


def test_blanks_with_a_comment_are_kept_and_are_no_skip(db, db_path):
    fill_queue(db, db_path, 1)
    with visits(db_path) as visit:
        page = visit("/label", "Ann")
        comment(page, "I cannot read this language.")
        press(page, "---")
        press(page, "u")
        assert filled_in(page) == ([""] * 3, "I cannot read this language.")
        press(page, ["Enter"])
        expect(page.locator("main")).to_contain_text("Your comment is stored")
        assert "skipped" not in page.inner_text("main")
        expect(visit("/label", "Ann").get_by_text("Nothing waits")).to_be_visible()
        expect(visit("/event?id=e0", "Ann").locator(".comment")).to_have_text(
            "Ann: I cannot read this language."
        )
        assert "cannot read" not in visit("/event?id=e0", "Bob").content()
        assert shown(visit("/label", "Bob")) == "e0"


def test_a_ruling_is_confirmed_and_shown_as_one_and_is_not_replaced_unseen(db, db_path):
    def outcome():
        return labels.votes(db, "default", FAITHFUL)[0].value

    fill_queue(db, db_path, 1, overlap=1)
    with visits(db_path) as visit:
        for name, keys in [("Ann", "111"), ("Bob", "101")]:
            press(visit("/label", name), keys)
        ann, bob = (visit("/label/disagreements", name) for name in ("Ann", "Bob"))
        ann.get_by_label("Why").fill("The price is wrong.")
        click(ann, "Settle as no")
        expect(ann.get_by_text("Your ruling is stored: no.")).to_be_in_viewport()
        tags = visit("/answers", "Ann").locator(".answer footer .tag")
        expect(tags).to_have_text(["Ann: good", "Bob: bad", "Ruling by Ann: bad"])

        bob.get_by_label("Why").fill("It is rounded.")
        click(bob, "Settle as yes")
        expect(bob.locator(".ballots")).to_have_text("No Settled by Ann The price is wrong.")
        assert outcome() == 0
        click(bob, "Replace it with yes")
        expect(bob.locator("li.final")).to_have_text("Yes Settled by Bob It is rounded.")
        assert outcome() == 1


def test_the_baseline_names_the_person_and_another_name_is_said_to_be_another_person(db, db_path):
    world = World(db)
    world.serve(4)
    world.analyse()
    with visits(db_path, analysis={"windows": ["24h"]}) as visit:
        page = visit("/baseline/accept")
        click(page, "Replace the baseline")
        page.get_by_label("Your name").fill("Ann")
        press(page, ["Enter"])
        expect(page.locator("tbody tr").first).to_contain_text("Ann")
        page.get_by_role("link", name="Ann").click()
        expect(page.get_by_role("heading", name="Switch person")).to_be_visible()
        expect(page.locator("main")).to_contain_text("What Ann has labelled stays under that name")
    assert baselines.current(db, "default").created_by == "Ann"


def test_retry_all_keeps_to_the_app_shown_and_a_double_click_tells_what_was_done(db, db_path):
    raw = b'{"query": "Why?", "answer": "So."}'
    for app, count in [("shop", 3), ("bank", 5)]:
        store_scored(db, [make_event(app=app, timestamp=START)])
        for number in range(count):
            where = {
                "app": app,
                "event_id": str(number),
                "position": "",
                "timestamp": START,
                "received_at": START,
            }
            rejects.add(db, rejects.Reject(kind="traffic", reason="no answer", raw=raw, **where))
    with visits(db_path) as visit:
        page = visit("/pipeline?app=shop")
        # The first click of two, whose answer the browser drops.
        page.locator("#reject-groups form").evaluate(
            "form => fetch(form.action, {method: 'POST', body: new URLSearchParams(new FormData(form))})"
        )
        click(page, "Retry all")
        expect(page.locator("main")).to_contain_text("3 records read, and queued")
    assert [row["app"] for row in db["rejects"].rows] == ["bank"] * 5
