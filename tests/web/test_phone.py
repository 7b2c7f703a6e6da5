"""The Documents page, downloads and tables in a real Chromium, on a desk and on a phone."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from monitor.judges.judgement import Claim, Score
from monitor.store import scores
from tests.fakes import make_event, store_scored
from tests.web.chromium import DESK, PHONE, TOO_WIDE, chromium, new_page
from tests.web.support import START, pages_alone
from tests.web.test_documents import events, faults
from tests.web.test_pages import DROPPED, PAGES, SECTIONS, incident  # noqa: F401

pytestmark = pytest.mark.slow

FAITHFUL = "answer_faithfulness"


def test_from_the_documents_page_to_a_download(db, db_path):
    store_scored(db, events(600, faults))
    with pages_alone(db_path) as client, chromium() as browser:
        for size in (DESK, PHONE):
            page = new_page(browser, viewport=size)
            page.goto(f"{client.url}/answers")
            page.get_by_role("link", name="Documents").click()
            expect(page.locator("#gaps h3").first).to_have_text("insurance")
            expect(page.locator("#unused code")).to_have_text("filler")
            assert page.evaluate(TOO_WIDE) == []
            page.get_by_role("link", name="garbled").click()
            expect(page.get_by_label("Document")).to_have_value("garbled")
            assert page.evaluate(TOO_WIDE) == []
            with page.expect_download() as download:
                page.get_by_role("link", name="JSONL").click()
            rows = list(map(json.loads, Path(download.value.path()).read_text().splitlines()))
            assert len(rows) > 20
            assert {row["retrieved_context_ids"][0] for row in rows} == {"garbled"}


def test_a_bad_answer_shows_its_evidence_without_a_click(db, db_path):
    opening = "All is well. " * 600
    long, own = (
        make_event(timestamp=START, answer=f"{opening}We pay you double."),
        make_event(timestamp=START, contexts=("Nothing is refunded.",), scores={FAITHFUL: 0.1}),
    )
    seqs = store_scored(db, [long, own, make_event(timestamp=START, contexts=("A good context.",))])
    claim = Claim("We pay you double.", len(opening), len(long.answer), 0.0, "We pay the price back.")
    scores.save_score(db, seqs[0], FAITHFUL, "fake-1", Score(0.0, unsupported=(claim,)))
    with pages_alone(db_path) as client, chromium() as browser:
        page = new_page(browser, viewport=PHONE)
        page.goto(f"{client.url}/answers?show=all")
        texts = (claim.text, claim.evidence, "Nothing is refunded.", "A good context.")
        assert [page.get_by_text(text).is_visible() for text in texts] == [True, True, True, False]


def test_every_table_fits_a_phone(incident):  # noqa: F811
    with pages_alone(incident, **SECTIONS) as client, chromium() as browser:
        page = new_page(browser, viewport=PHONE)
        for address in (*PAGES, "/documents", DROPPED):
            page.goto(client.url + address)
            assert (address, page.evaluate(TOO_WIDE)) == (address, [])
        page.goto(f"{client.url}/baseline")
        expect(page.locator('.stacked [data-heading="Period"]')).to_be_visible()
        page.set_viewport_size(DESK)
        expect(page.locator(".stacked")).to_have_count(0)
