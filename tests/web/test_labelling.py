"""Several people on one queue: leases, names, disagreements, spreadsheets and progress."""

import csv
import io
import lzma
import time
import zipfile
from itertools import cycle

import numpy as np
import pytest

from benchmarks.team_labels import one_run
from dev.harness import daemon_settings
from monitor.analysis.engine import Engine
from monitor.errors import InputError
from monitor.events.event import DIMENSIONS
from monitor.labels.draw import LabelSampler
from monitor.store import labels, state
from monitor.store.forgetting import forget
from monitor.web.views.labelling import check_guidelines
from tests.fakes import make_event, store_scored
from tests.web.support import HOUR, START, TOKENS, pages_alone, traffic

FAITHFUL = "answer_faithfulness"
MARKUP = "<img src=x>"


def fill_queue(db, db_path, count, overlap=0):
    state.put(db, "secret.labels", "00" * 16)
    store_scored(db, [make_event(id=f"e{n}", timestamp=START + n) for n in range(count)])
    LabelSampler(daemon_settings(db_path, labels={"overlap": overlap})).draw_more(db, "default", count)


def stored(db):
    return sorted(db.execute("SELECT annotator, event_id, value FROM gold_labels"))


class Person:
    """A browser whose user has given a name."""

    def __init__(self, client, name, role=None):
        self.client = client
        self.options = {"role": role, "headers": {"Cookie": f"rag_monitor_annotator={name}"}}

    def get(self, path):
        return self.client.get(path, **self.options)

    def submit(self, path, **fields):
        return self.client.submit(path, fields, **self.options)

    def shown(self, path="/label"):
        field = self.get(path).page.select_one("#labels [name=id]")
        return field and field["value"]

    def label(self, value, event_id=None, **fields):
        event_id = event_id or self.shown()
        assert self.submit("/label", id=event_id, **{f"label.{FAITHFUL}": value}, **fields).status == 303
        return event_id

    def download(self, rows):
        text = self.submit("/label/sheet/download", rows=rows, format="csv").text
        return list(csv.DictReader(io.StringIO(text)))

    def upload(self, content, name="labels.csv"):
        if not isinstance(content, bytes):
            text = io.StringIO()
            writer = csv.DictWriter(text, content[0])
            writer.writeheader()
            writer.writerows(content)
            content = text.getvalue().encode()
        part = f'--cut\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'
        body, kind = part.encode() + content + b"\r\n--cut--\r\n", "multipart/form-data; boundary=cut"
        headers = self.options["headers"] | {"Content-Type": kind}
        return self.client.post("/label/sheet/upload", body, role=self.options["role"], headers=headers)

    def store(self, preview):
        number = preview.page.select_one("[name=upload]")["value"]
        assert self.submit("/label/sheet/store", upload=number).status == 303
        return number


@pytest.mark.slow
def test_two_people_in_step_share_as_many_as_the_overlap_asks(db, db_path):
    """Each app is another draw. At an overlap of 0.2, 60 labels cover 50 events, of which 10 are shared."""
    apps, counts = "abcde", []
    state.put(db, "secret.labels", "00" * 16)
    for app in apps:
        store_scored(db, [make_event(app=app, id=f"e{n}", timestamp=START + n) for n in range(61)])
        LabelSampler(daemon_settings(db_path)).draw_more(db, app, 61)
    with pages_alone(db_path) as client:
        for app in apps:
            done = {"ann": set(), "bob": set()}
            for _ in range(30):
                served = {
                    name: client.get(f"/v1/labels/next?app={app}&annotator={name}").json["next"]
                    for name in done
                }
                for name, event in served.items():
                    done[name].add(event["number"])
                client.post(
                    "/v1/labels",
                    [
                        {"app": app, "id": e["id"], "annotator": name, FAITHFUL: 1}
                        for name, e in served.items()
                    ],
                )
            shared, either = done["ann"] & done["bob"], done["ann"] | done["bob"]
            start = db.execute(
                "SELECT seq, annotators_wanted FROM label_requests JOIN events USING (seq) WHERE app = ? "
                "ORDER BY queue_order LIMIT ?",
                [app, len(either)],
            ).fetchall()
            assert either == dict(start).keys()  # The start of a random order is a random sample.
            assert shared <= {seq for seq, wanted in start if wanted == 2} <= shared | {start[-1][0]}
            counts.append(len(shared))
    assert np.mean(counts) == pytest.approx(10, abs=2.5)


def test_a_lease_holds_until_it_is_skipped_or_lapses(db, db_path, monkeypatch):
    fill_queue(db, db_path, 2)
    with pages_alone(db_path) as client:
        ann, bob, eve = (Person(client, name) for name in ("ann", "bob", "eve"))
        first, second = ann.shown(), bob.shown()
        assert (ann.shown(), eve.shown()) == (first, None) != (second, None)
        assert "Colleagues are working on 2 events" in eve.get("/label").words
        waiting = client.get("/v1/labels/next").json
        assert (waiting["next"], waiting["waiting"], waiting["held"]) == (None, 0, 2)

        assert bob.shown(bob.submit("/label", id=second).headers["Location"]) is None
        assert eve.shown() == second
        monkeypatch.setattr("monitor.times.clock.now", lambda: time.time() + 601)
        assert bob.shown() == first
        ann.label(1, first)  # Work that comes late is still kept.
    assert stored(db) == [("ann", first, 1)]


def test_a_name_is_asked_once_and_the_label_that_came_without_it_is_kept(db, db_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    fill_queue(db, db_path, 3)
    with pages_alone(db_path, web={"personal_tokens": ["admin-*"]}) as client:
        assert "Who is labelling?" in client.get("/label", role="label").words
        browser = {"role": "label", "headers": {"Origin": client.url}}
        form = client.submit("/label", {"id": "e0", f"label.{FAITHFUL}": 0}, **browser).page.main.form
        assert stored(db) == []
        fields = {each["name"]: each["value"] for each in form("input")} | {"annotator": " Åse  Li "}
        cookie = client.submit(form["action"], fields, **browser).headers["Set-Cookie"].split(";")[0]
        for path in ("/label", "/label/sheet", "/label/disagreements"):
            assert (
                client.get(path, role="label", headers={"Cookie": cookie}).page.find(id="person").text
                == "Åse Li"
            )
        on_a_phone = client.submit("/label/name", {"annotator": "åse li"}, **browser)
        assert on_a_phone.headers["Set-Cookie"].startswith(cookie)

        Person(client, "someone", "admin").label(1, "e1")
        client.submit("/label", {"id": "e2", f"label.{FAITHFUL}": 1}, role="label")  # A program.
    assert stored(db) == [("admin-1", "e1", 1), ("label-1", "e2", 1), ("label-1/Åse Li", "e0", 0)]


def test_undo_takes_back_one_event_of_ones_own_however_often_it_is_sent(db, db_path):
    fill_queue(db, db_path, 4)
    with pages_alone(db_path) as client:
        ann, bob = Person(client, "ann"), Person(client, "bob")
        kept, undone, theirs = ann.label(1), ann.label(1), bob.label(0)
        fields = {each["name"]: each["value"] for each in ann.get("/label").page.select("#undo input")}
        replies = [ann.submit("/label/undo", **fields) for _ in range(2)]
        ann.submit("/label/undo", id=theirs)
        assert bob.shown() != undone == ann.shown(replies[-1].headers["Location"])
    assert stored(db) == [("ann", kept, 1), ("bob", theirs, 0)]


def test_votes_are_hidden_from_whoever_still_has_to_label_and_a_tie_can_be_settled(db, db_path):
    fill_queue(db, db_path, 1, overlap=1)
    with pages_alone(db_path, events={"redact": ["email"]}) as client:
        ann, bob, eve = (Person(client, name) for name in ("ann", "bob", "eve"))
        ann.label(1)
        bob.label(0, comment=f"{MARKUP} Ask x@example.org")
        ruling = {"id": "e0", "dimension": FAITHFUL}
        assert not eve.get("/label/disagreements").page.select(".disputed")
        assert client.get("/v1/labels/disagreements?annotator=eve").json["events"] == []
        for path in ("/event?id=e0", "/answers?show=all"):
            assert ["bob: bad" in each.get(path).words for each in (ann, eve)] == [True, False]
        for path in ("/v1/event?id=e0", "/v1/answers?show=all", "/v1/alert?name=RagQualityRegressed"):
            replies = ann.get(path), eve.get(path), client.get(f"{path}&annotator=eve")
            shown = [(each.status, '"bob"' in each.text, "Ask [email]" in each.text) for each in replies]
            assert shown == [(200, True, True), (200, False, False), (200, False, False)]
        alert = "/alert?name=RagQualityRegressed"
        assert ["bob: bad" in each.get(alert).words for each in (ann, eve)] == [True, False]
        assert eve.submit("/label/settle", value=1, **ruling).status == 409

        votes = [
            " ".join(each.text.split()) for each in ann.get("/label/disagreements").page.select(".ballots li")
        ]
        assert votes == ["Yes ann", f"No bob {MARKUP} Ask [email]"]
        ann.submit("/label/settle", value=0, comment="Bob is right.", **ruling)
        assert "No Settled by ann Bob is right." in eve.get("/label/disagreements").words
        assert (labels.votes(db, "default", FAITHFUL)[0].value, eve.shown()) == (0, None)

        bob.submit("/label/settle", value=1, **ruling)
        ann.submit("/label/settle", value=0, **ruling)
        assert labels.votes(db, "default", FAITHFUL)[0].value == 0
        for person in (ann, bob):
            person.submit("/label/settle", **ruling)
        assert (labels.votes(db, "default", FAITHFUL)[0].value, eve.shown()) == (0.5, "e0")
    forget(db, ids=["e0"], metadata=[], app=None)
    assert db["label_comments"].count == db["label_leases"].count == 0


def test_a_list_of_bad_labels_or_a_program_without_a_name_gives_no_vote_away(db, db_path):
    fill_queue(db, db_path, 1, overlap=1)
    with pages_alone(db_path) as client:
        ann, eve = Person(client, "ann"), Person(client, "eve")
        ann.label(0)
        for path in ("/v1/answers?show=labelled_bad", "/v1/export?show=labelled_bad"):
            assert ['"e0"' in each.get(path).text for each in (ann, eve)] == [True, False]
        assert client.get("/v1/event?id=e0").json["labels"]
        assert client.get("/v1/labels/next").json["next"]["id"] == "e0"
        assert not client.get("/v1/event?id=e0").json["labels"]


def test_whoever_differs_most_comes_first(db, db_path):
    fill_queue(db, db_path, 4)
    given = {"a": (1, 1, 0, 0), "b": (1, 1, 0, 0), "c": (1, 0, 1, 0)}
    messages = [
        {"id": f"e{n}", "annotator": name, FAITHFUL: row[n]} for name, row in given.items() for n in range(4)
    ]
    with pages_alone(db_path) as client:
        client.post("/v1/labels", messages)
        found = client.get("/v1/labels/disagreements").json
    assert [(each["name"], each["differs"]) for each in found["annotators"]] == [
        ("c", 0.5),
        ("a", 0.25),
        ("b", 0.25),
    ]
    assert [(each["id"], each["disputes"][0]["outcome"]) for each in found["events"]] == [
        ("e2", 0),
        ("e1", 1),
    ]


def test_a_sheet_is_leased_previewed_stored_and_undone(db, db_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    fill_queue(db, db_path, 5)
    with pages_alone(db_path) as client:
        ann, bob = Person(client, "ann", "label"), Person(client, "bob", "label")
        rows = ann.download(4)
        first, second, third, fourth = (row["id"] for row in rows)
        assert [row["id"] for row in bob.download(5) if row in rows] == []
        assert len(bob.download(5)) == 1
        ann.label(1, first)
        rows[1]["annotator"], rows[2]["annotator"] = "ANN", "admin-1"
        preview = ann.upload([*(row | {FAITHFUL: "no"} for row in rows[:3]), rows[3]])
        assert [each.text for each in preview.page.select(".facts dd")] == ["3", "2", "1", "0", "1"]
        assert stored(db) == [("label-1/ann", first, 1)]

        number = ann.store(preview)
        uploaded = sorted(
            [("label-1/ann", first, 0), ("label-1/ann", second, 0), ("label-1/admin-1", third, 0)]
        )
        assert bob.submit("/label/sheet/undo", upload=number).status == 400
        assert stored(db) == uploaded
        ann.label(1, second)
        ann.submit("/label/sheet/undo", upload=number)
        ann.store(preview)  # The Back button must not store it anew.
        assert stored(db) == sorted([("label-1/ann", first, 1), ("label-1/ann", second, 1)])

        ann.submit("/label/sheet/return")
        assert {third, fourth} < {row["id"] for row in bob.download(5)}
    forget(db, ids=[first, second, third], metadata=[], app=None)
    assert db["uploaded_labels"].count == 0


def test_an_upload_counts_only_the_labels_that_it_stored_or_took_back(db, db_path):
    def uploads():
        return [" ".join(each.text.split()) for each in ann.get("/label/sheet").page.select("#uploads form")]

    fill_queue(db, db_path, 3)
    with pages_alone(db_path) as client:
        ann = Person(client, "ann")
        rows = [row | {FAITHFUL: 1} for row in ann.download(3)]
        first, second = map(ann.store, [ann.upload(rows), ann.upload(rows)])
        assert "already stored" in uploads()[0]
        assert ["Undo" in each for each in uploads()] == [False, True]
        ann.submit("/label/sheet/undo", upload=second)
        assert ("No label was taken back" in uploads()[0], len(stored(db))) == (True, 3)
        ann.label(0, "e0")
        ann.submit("/label/sheet/undo", upload=first)
        assert uploads()[1].startswith("Undone labels.csv 2 labels on 2 events")
    assert stored(db) == [("ann", "e0", 0)]


def test_a_bad_upload_names_each_row_or_its_cause_and_stores_nothing(db, db_path):
    fill_queue(db, db_path, 3)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as workbook:
        workbook.writestr("sheet", bytes(100_000_001))
    with pages_alone(db_path) as client:
        ann = Person(client, "ann")
        good, mistyped, foreign = (row | {FAITHFUL: 1} for row in ann.download(3))
        reply = ann.upload([good, mistyped | {FAITHFUL: "maybe"}, foreign | {"request": "", "id": "other"}])
        errors = {row.th.text: row.td.text for row in reply.page.select("#errors tr")}
        assert (reply.status, list(errors)) == (400, ["Row 3", "Row 4"])
        assert ("must be 1 or 0" in errors["Row 3"], "no event of the queue" in errors["Row 4"]) == (
            True,
            True,
        )
        for content, status, cause in [
            (b"%PDF-1.7", 400, "a PDF"),
            ([good | {FAITHFUL: ""}], 400, "holds no labels"),
            (b"x" * 10_100_000, 413, "larger than 10 MB"),
            (packed.getvalue(), 413, "unpacks to over"),
            (lzma.compress(b"id,answer_relevance\ne0,1\n"), 400, "unpack it first"),
            (b"id,answer_relevance\n" + b"e0,1\n" * 20_001, 413, "over 20,000 rows"),
        ]:
            reply = ann.upload(content, MARKUP)
            assert (reply.status, cause in reply.words, reply.page.main.img) == (status, True, None)
    assert stored(db) == []


@pytest.mark.slow
def test_the_labels_said_to_remain_give_an_interval_and_then_its_width(db, db_path):
    state.put(db, "secret.labels", "00" * 16)
    store_scored(db, traffic(600, START, 3))
    sections = {"analysis": {"min_labels": 20}, "labels": {"overlap": 0, "target_width": 0.2}}
    engine = Engine(db, daemon_settings(db_path, **sections))

    answers = cycle([1, 1, 1, 1, 0])

    def goal():
        return " ".join(client.get("/label/progress").page.find(id=f"goal-{FAITHFUL}").text.split())

    def label(count):
        waiting = db.execute(
            "SELECT id FROM label_requests JOIN events USING (seq) "
            "WHERE id NOT IN (SELECT event_id FROM labels) ORDER BY queue_order LIMIT ?",
            [count],
        )
        client.post(
            "/v1/labels",
            [{"id": key, "labels": dict.fromkeys(DIMENSIONS, next(answers))} for (key,) in waiting],
        )

    with pages_alone(db_path, **sections) as client:
        engine.advance(START + 3 * HOUR)
        assert [client.post("/v1/labels/draw").json["drawn"] for _ in range(2)] == [22, 0]
        label(2)
        engine.advance(START + 3 * HOUR)
        assert "2 labels. 18 more" in goal()
        label(17)
        before_the_analysis = goal()
        engine.advance(START + 3 * HOUR)
        assert before_the_analysis == goal()
        assert goal().endswith("No interval yet 19 labels. 1 more for a first interval.")
        label(1)
        assert "Working it out" in goal()
        for _ in range(4):
            engine.advance(START + 3 * HOUR)
            if "About" not in goal():
                break
            client.post("/v1/labels/draw")
            label(int(goal().split("About ")[1].split()[0]))
        estimate = client.get("/v1/overview").json["estimates"][1]
        assert f"{estimate['low']:.1%} to {estimate['high']:.1%}" in goal()
        assert ("That is enough" in goal(), 0.17 < estimate["high"] - estimate["low"] <= 0.2) == (True, True)


def test_a_teams_guidelines_are_shown_under_their_dimension(db, db_path):
    fill_queue(db, db_path, 1)
    sections = {
        "evaluators": {"criteria": {"tone": {"description": "Kind words."}}},
        "labels": {"guidelines": {"tone": {"text": MARKUP, "yes": ["Sorry!"], "no": ["Read the manual."]}}},
    }
    with pages_alone(db_path, **sections) as client:
        question = Person(client, "ann").get("/label").page("fieldset")[-1]
    assert f"Kind words. {MARKUP} Yes Sorry! No Read the manual." in question.get_text(" ", strip=True)
    with pytest.raises(InputError, match="tone is no dimension"):
        check_guidelines(daemon_settings(db_path, labels=sections["labels"]))


@pytest.mark.slow
def test_a_simulated_team_gets_live_intervals_near_the_truth():
    runs = [one_run(seed) for seed in range(3)]
    assert all(sum(happened[what] for *_, happened in runs) for what in ("lapsed", "undone", "ties settled"))
    pairs = [pair for estimates, truths, _ in runs for pair in zip(estimates, truths, strict=True)]
    assert {estimate.basis for estimate, _ in pairs} == {"live"}
    assert np.mean([estimate.low <= truth <= estimate.high for estimate, truth in pairs]) > 0.8
