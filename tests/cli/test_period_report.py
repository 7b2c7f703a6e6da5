"""`report --html`, over two weeks. The second has a bad release, a new topic and a knowledge gap."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from bs4 import BeautifulSoup

from dev import simulated
from dev.harness import daemon_settings
from monitor.analysis.engine import Engine
from monitor.labels.record import record_labels
from monitor.store.database import open_database
from monitor.store.labels import Label
from monitor.times import DAY, WEEK
from tests.fakes import store_scored
from tests.web.support import START, SUBJECTS, traffic

pytestmark = pytest.mark.slow

FAITHFUL, RELEASE = "answer_faithfulness", "<b>v2</b>"
CONFIG = '[analysis]\nstep = "1h"\nwindows = ["7d"]\nbaseline_events = 300\n'


def bad_release(fields, chance):
    fields["variant"] = RELEASE
    if chance.random() < 0.7:
        fields["scores"][FAITHFUL] = chance.uniform(0, 0.2)
    if SUBJECTS[2] in fields["query"]:
        fields["scores"]["context_relevance"] = 0.05


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    """The topic comes and goes in mid-week. The daemon's own checks for drift are off, to save time."""
    path = tmp_path_factory.mktemp("weeks") / "monitor.db"
    analysis = {"step": "1h", "windows": ["7d"], "baseline_events": 300}
    settings = daemon_settings(path, analysis=analysis, drift={"max_age": "1s"})
    events = [
        *traffic(800, START, 8 * 24),
        *traffic(400, START + 8 * DAY, 2 * 24, bad_release, SUBJECTS),
        *traffic(700, START + 10 * DAY, 4 * 24),
    ]
    with closing(open_database(path, create=True)) as db:
        seqs = store_scored(db, [*events, replace(events[0], app="idle")])
        simulated.store_draws(db, np.array(seqs[:-1:3]), 1 / 3)
        given = {"app": "default", "dimension": FAITHFUL, "annotator": "script"}
        record_labels(
            db, [Label(event_id=e.id, value=round(e.scores[FAITHFUL]), **given) for e in events[::3]]
        )
        simulated.analyse(Engine(db, settings), START + 2 * WEEK, final=True)
    return path, events


@pytest.fixture
def write(weeks, cli, tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)

    def written(*flags):
        done = cli("report", "--db", weeks[0], "--html", "week.html", *flags)
        assert done.exit_code == 0, done.output
        return BeautifulSoup((tmp_path / "week.html").read_text(), "html.parser")

    return written


def words(element):
    return " ".join(element.get_text(" ").split())


def test_the_week_is_set_against_the_one_before(weeks, write):
    page = write()
    cards = {card.h2.text: card for card in page.select(".estimate")}
    assert [len(card.select("svg path.line")) for card in cards.values()] == [2, 2, 2]
    badges = [card.select_one(".badge").text for card in cards.values()]
    assert badges == ["Judge only", "Worse", "Judge only"]
    rates, means = ([words(td) for td in row("td")] for row in cards["Answer faithfulness"].tbody("tr"))
    for week, rate, mean in zip((0, 1), rates, means, strict=True):
        scores = [e.scores[FAITHFUL] for e in weeks[1] if (e.timestamp - START) // WEEK == week]
        low, high = map(int, re.findall(r"\d+", rate))
        assert low <= 100 * sum(map(round, scores)) / len(scores) <= high
        assert float(mean) == pytest.approx(sum(scores) / len(scores), abs=0.01)


def test_it_has_the_incidents_releases_topics_and_gaps_and_needs_no_network(write):
    page = write("--since", "7d")
    assert [each.text for each in page.select(".health h1")] == [
        "default had 1 incident, and none is open now.",
        "idle had no scored answer in this period.",
    ]
    assert "answer faithfulness fell 23 Nov 2023 00:00" in words(page.select_one(".incidents"))
    assert words(page.select_one(".releases")).startswith(f"Releases {RELEASE} first answered at 23 Nov")
    topic, gap = (words(each) for each in page.select("article h3"))
    assert "holiday" in topic
    assert "holiday" in gap
    assert "This is not recent" in page.text
    assert page.select("[href], [src], script, link") == []


def test_what_came_before_the_period_is_left_out(write):
    text = words(write("--since", "3d").main)
    assert "default had no incident" in text
    assert RELEASE not in text
    assert "holiday" not in text


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--since", "7d"], "--html"),
        (["--html", "a.html", "--json"], "not both"),
        (["--html", "a.html", "--since", "last week"], "not a duration"),
        (["--html", "a.html", "--since", "20w"], "to 45d"),
        (["--html", "nowhere/a.html"], "folder does not exist"),
        (["--html", "monitor.db"], "is read by this command"),
        (["--html", "a.html"], "nothing to report"),
    ],
)
def test_bad_usage_is_named(db, db_path, cli, flags, cause):
    done = cli("report", "--db", db_path, *flags)
    assert (done.exit_code, cause in done.stderr) == (2, True)
