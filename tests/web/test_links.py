"""A count leads to exactly what it counts, in every link and download of every page."""

import json
import re
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from dev.harness import daemon_settings
from dev.simulated import analyse
from monitor.analysis.diagnosis.review import review
from monitor.analysis.engine import Engine
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.store import retention
from monitor.store.database import open_database
from tests.fakes import store_scored
from tests.web.support import HOUR, START, SUBJECTS, pages_alone, traffic

pytestmark = pytest.mark.slow

SECTIONS = {"analysis": {"windows": ["24h"], "step": "15m"}, "drift": {"window_size": 200}}
FALL = (START + 12 * HOUR, START + 15 * HOUR)
END = START + 26 * HOUR
# Each is one gap, though its questions share no keyword, and the first shares one with the second.
GAPS = {
    5: ("Is theft covered?", "Any insurance?", "It was stolen!"),
    6: ("A theft alarm?",),
    7: ("保険は？",),
}


def _faults(fields, chance):
    scores, luck = fields["scores"], chance.random()
    own = f"doc{chance.randrange(8)}"
    if luck < 0.06:
        subject = chance.choice([*GAPS])
        fields["query"], scores["context_relevance"] = chance.choice(GAPS[subject]), 0.1
        fields["metadata"]["embedding"] = np.eye(16)[subject].tolist()
    elif luck < 0.1:
        own, scores[ANSWER_FAITHFULNESS] = "garbled", 0.1
        fields["query"] = fields["query"] if luck < 0.09 else "Again?"
    if FALL[0] <= fields["timestamp"] < FALL[1] and chance.random() < 0.8:
        scores[ANSWER_FAITHFULNESS] = 0.1
    answer = "Yes." if chance.random() < 0.125 else f"It is {own}word."
    fields |= {
        "context_ids": (own, "footer"),
        "contexts": (f"{own}word", "All rights reserved."),
        "answer": answer,
    }
    fields["latency"] = luck


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("links") / "monitor.db"
    settings = daemon_settings(path, **SECTIONS)
    with closing(open_database(path, create=True)) as db:
        store_scored(
            db, [*traffic(800, START, 20, _faults), *traffic(240, START + 20 * HOUR, 6, _faults, SUBJECTS)]
        )
        analyse(Engine(db, settings), END, final=True)
        review(db, settings, final=True)
    return path


def number(element):
    return int(re.search(r"[\d,]+", element.text)[0].replace(",", ""))


def test_every_link_and_download_holds_what_the_count_beside_it_says(stored):
    def rows(address):
        return [json.loads(line)["id"] for line in client.get(address).text.splitlines()]

    with pages_alone(stored, **SECTIONS) as client:
        overview = client.get("/").page
        paths = {
            "/",
            *(each["href"] for each in overview.select(".top nav a, [href^='/incident'], .firing a")),
        }
        pages = {path: client.get(path).page for path in paths}
        links = [
            (path, link) for path, page in pages.items() for link in page.select("main [href^='/answers?']")
        ]
        lists, counted = {}, set()
        for path, link in links:
            if (address := link["href"]) not in lists:
                page = client.get(f"{address}&limit=1").page
                assert page.select(".download"), address
                lists[address] = rows(page.select_one(".download a")["href"])
                assert number(page.find(id="matching")) == len(lists[address]) > 0, address
            if re.fullmatch(r"[\d,]+ [a-z]{4,}s", link.text):
                assert number(link) == len(lists[address]), address
                counted.add(
                    (urlsplit(path).path, link.find_parent(id=True) and link.find_parent(id=True)["id"])
                )
        assert counted == {
            ("/drift", None),
            ("/alert", None),
            *(("/documents", each) for each in ("gaps", "unfaithful", "unused")),
        }

        downloads = [
            each
            for page in pages.values()
            for each in page.select(".row:has([href^='/answers?']) > .download")
        ]
        assert len(downloads) > len(GAPS)
        for download in downloads:
            beside = download.parent.select_one("[href^='/answers?']")["href"]
            jsonl, *others = (dict(parse_qsl(each["href"].partition("?")[2])) for each in download("a"))
            assert rows(download.a["href"]) == lists[beside]
            assert [each | {"format": "jsonl"} for each in others] == [jsonl] * 2


def test_a_gaps_id_exports_its_questions_whatever_comes_later(stored, db_path, cli):
    db_path.write_bytes(stored.read_bytes())
    with pages_alone(db_path, **SECTIONS) as client, closing(open_database(db_path)) as db:
        gaps = client.get("/v1/documents").json["gaps"]
        store_scored(db, traffic(100, END, 1, _faults))
        asked = []
        for gap in gaps:
            written = cli("export", "--db", db_path, "--gap", gap["id"]).stdout
            assert written == client.get(f"/v1/export?gap={gap['id']}").text
            assert len(written.splitlines()) == gap["questions"]
            asked.append({json.loads(line)["user_input"] for line in written.splitlines()})
        assert all(set(questions) in asked for questions in GAPS.values())
        assert cli("export", "--db", db_path, "--gap", "unknown").exit_code == 2

        with db.conn:
            retention.erase_texts(db, list(range(1, 500)))
        card = client.get("/documents").page.select_one("#gaps footer")
        kept = client.get(card.select_one(".download a")["href"]).text.splitlines()
        assert number(card.select_one(".download b")) == len(kept) < number(card.a)


def test_an_incidents_answers_end_with_its_fall(stored, cli):
    with pages_alone(stored, **SECTIONS) as client:
        (incident,) = client.get("/v1/incidents").json["incidents"]
        reply = client.get(f"/incident?id={incident['id']}")
    assert incident["fall_ended_at"] == "2023-11-15T15:00:00Z" < incident["ended_at"]
    assert "The fall probably ended at 15 Nov 2023 15:00" in reply.words
    assert f"until={FALL[1]}" in reply.page.select_one("#answers > a")["href"]
    assert 120 <= len(cli("export", "--db", stored, "--incident", incident["id"]).stdout.splitlines()) <= 121


def test_an_incidents_topics_lead_to_the_answers_that_their_figures_are_of(stored):
    with pages_alone(stored, **SECTIONS) as client:
        (incident,) = client.get("/v1/incidents").json["incidents"]
        links = client.get(f"/incident?id={incident['id']}").page.select(".changes [href*='group=']")
        assert links
        for link in links:
            share = float(re.findall(r"([\d.]+)%", link.find_next("td").text)[-1]) / 100
            listed = number(client.get(f"{link['href']}&limit=1").page.find(id="matching"))
            assert listed == pytest.approx(120 * share, abs=1.5)
