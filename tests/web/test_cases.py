"""The filters of Worst answers, and taking its lists away by `export` or as a download."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import openpyxl
import pytest

from monitor.config import Settings
from monitor.events.event import Turn
from monitor.events.files.reader import read_events
from monitor.labels.record import record_labels
from monitor.store import retention
from monitor.store.analysis import alert_writes, alerts
from monitor.store.labels import Label
from monitor.times import iso
from tests.fakes import make_event, store_scored
from tests.web.support import HOUR, START, SUBJECTS, pages_alone, traffic

pytestmark = pytest.mark.slow

FAITHFUL, RELEVANT = "answer_faithfulness", "answer_relevance"


def _with_documents(fields, chance):
    fields["context_ids"] = (chance.choice(["a", "b", "c"]),)
    fields["metadata"]["subject"] = subject = " ".join(fields["query"].split()[3:5])
    fields["metadata"]["refusal"] = chance.random() < 0.1
    if subject == "holiday hotel" and chance.random() < 0.5:
        fields["query"] = fields["query"].replace(subject, "stay")


@pytest.fixture
def stored(db):
    """Ten hours of events. Answer relevance fell from the fourth to the sixth, which is incident 1."""
    events = list(traffic(200, START, 10, _with_documents, SUBJECTS))
    store_scored(db, events)
    times = (START + 4 * HOUR, START + 5 * HOUR, START + 6 * HOUR)
    fall = alerts.AlertRow(
        None, "RagJudgeScoreDropped", "default", RELEVANT, "", *times, "judge_mean", 0.7, 0.8
    )
    alert_writes.save(db, fall)
    return events


@pytest.fixture
def export(cli, db_path):
    return lambda *arguments: cli("export", "--db", db_path, *arguments)


def ids(text):
    return [json.loads(line)["id"] for line in text.splitlines()]


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({}, lambda event: True),
        ({"incident": 1}, lambda event: 4 * HOUR <= event.timestamp - START <= 6 * HOUR),
        ({"since": iso(START + 9 * HOUR)}, lambda event: event.timestamp >= START + 9 * HOUR),
        ({"segment": "tenant=north"}, lambda event: event.metadata["tenant"] == "north"),
        ({"document": "b"}, lambda event: event.context_ids == ("b",)),
        ({"topic": "hotels, holiday, my"}, lambda event: event.metadata["subject"] == "holiday hotel"),
        ({"show": "unanswered"}, lambda e: e.metadata["refusal"] or e.scores["context_relevance"] < 0.5),
    ],
)
def test_the_command_the_list_and_its_download_agree(stored, export, db_path, filters, wanted):
    expected = {event.id for event in stored if wanted(event)}
    written = ids(export(*(f"--{name}={value}" for name, value in filters.items())).stdout)
    assert set(written) == expected != set()
    query = "&".join(
        f"{name}={value}".replace(" ", "+") for name, value in ({"show": "all"} | filters).items()
    )
    with pages_alone(db_path) as client:
        assert [each["id"] for each in client.get(f"/v1/answers?{query}").json["answers"]] == written[:20]
        page = client.get(f"/answers?{query}&offset=5").page
        assert ids(client.get(page.select_one(".download a")["href"]).text) == written


def test_the_worst_of_an_incident_are_ranked_by_its_dimension(stored, export):
    during = [event for event in stored if 4 * HOUR <= event.timestamp - START <= 6 * HOUR]
    lowest = [event.id for event in sorted(during, key=lambda event: event.scores[RELEVANT])]
    assert ids(export("--incident", 1, "--worst").stdout) == lowest[:5]
    assert ids(export("--incident", 1, "--limit", 2).stdout) == lowest[:2]
    assert ids(export("--incident", 1, "--worst", "--dimension", FAITHFUL).stdout) != lowest[:5]


def test_answers_that_people_labelled_bad(stored, export, db, db_path):
    given = {"app": "default", "dimension": FAITHFUL, "annotator": "script"}
    db.execute(
        "INSERT INTO label_requests (seq, probability, queue_order, drawn_at) SELECT seq, 1, 0, 0 FROM events"
    )
    record_labels(db, [Label(event_id=stored[n].id, value=n, **given) for n in (0, 1)])
    db.execute("DELETE FROM label_requests WHERE seq > 2")
    with pages_alone(db_path) as client:
        form = client.get("/answers").page.select_one(".verdict")
        fields = {each["name"]: each["value"] for each in (*form("input"), form.find("button", string="Bad"))}
        client.submit(form["action"], fields)
        overruled = {"id": stored[3].id, "annotator": "script"}
        client.post("/v1/labels", [overruled | {FAITHFUL: 0}, overruled | {FAITHFUL: 1, "settles": True}])
        listed = [each["id"] for each in client.get("/v1/answers?show=labelled_bad").json["answers"]]
    assert ids(export("--show", "labelled_bad").stdout) == listed == [fields["id"], stored[0].id]


AWKWARD = make_event(
    id="007",
    timestamp=START + 0.25,
    query='=HYPERLINK("x"), "Größe"; 😀',
    answer="\t-5 degrees\n" + "A long answer. " * 3_000,
    contexts=("@first | [1]\n\nline", "x" * 40_000),
    context_ids=("1E5", "b"),
    variant="1.10",
    reference="'=quoted",
    history=(Turn("user", "Hello"), Turn("assistant", "+Hi")),
    metadata={"tenant": "north", "depth": {"k": [1]}},
)


@pytest.mark.parametrize("fields", ["ragas", "deepeval", "event"])
@pytest.mark.parametrize("form", ["jsonl", "csv", "xlsx"])
def test_a_file_reads_back_as_the_events_that_were_stored(db, export, form, fields):
    events = [
        replace(AWKWARD, reference="Plain") if form == "xlsx" else AWKWARD,
        make_event(timestamp=START, contexts=(), answer="", retrieval_status="error", app="other"),
        make_event(timestamp=START, contexts=None, scores={FAITHFUL: 0.25}),
    ]
    store_scored(db, events)
    assert export(f"cases.{form}", "--fields", fields).exit_code == 0
    read = {event.id: event for _, event in read_events(f"cases.{form}", Settings().events)}
    assert read == {event.id: event for event in events}


def test_a_spreadsheet_runs_nothing_and_the_fields_are_those_of_ragas(db, db_path):
    store_scored(db, [AWKWARD])
    with pages_alone(db_path) as client:
        with urlopen(f"{client.url}/v1/export?format=xlsx") as reply:
            assert reply.headers["Content-Disposition"] == 'attachment; filename="answers.xlsx"'
            sheet = openpyxl.load_workbook(io.BytesIO(reply.read())).active
        csv.field_size_limit(10**6)
        (row,) = csv.DictReader(io.StringIO(client.get("/v1/export?format=csv").text.lstrip("\ufeff")))
        record = client.get("/v1/export").json
    assert {cell.data_type for cell in sheet[2]} == {"s", "n"}
    assert max(len(str(cell.value)) for cell in sheet[2]) < 32_767
    assert (row["user_input"][:2], row["response"][:2]) == ("'=", "'\t")
    assert (record["user_input"], record["retrieved_context_ids"]) == (AWKWARD.query, ["1E5", "b"])
    assert (record["monitor"][FAITHFUL], "scores" in record) == (0.9, False)


def test_an_export_is_gated_against_the_answers_of_a_fix(stored, export, cli):
    export("old.xlsx", "--worst")
    fixed = [
        {"query": row["user_input"], "answer": "It is red.", "scores": {FAITHFUL: 0.95}}
        for row in map(json.loads, export("--worst").stdout.splitlines())
    ]
    Path("new.json").write_text(json.dumps(fixed))
    assert cli("gate", "new.json", "--against", "old.xlsx", "--dimension", FAITHFUL).exit_code == 0
    assert cli("gate", "old.xlsx", "--against", "new.json", "--dimension", FAITHFUL).exit_code == 1


def test_expired_texts_are_left_out_with_a_warning(stored, export, db):
    with db.conn:
        retention.erase_texts(db, [1, 2, 3])
    result = export()
    assert (len(ids(result.stdout)), "left out 3 answers" in result.stderr) == (197, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--incident", 9], "no incident 9: the latest are 1"),
        (["--app", "shop"], "no app 'shop'"),
        (["--segment", "north"], "KEY=VALUE"),
        (["--since", "last week"], "is not a time"),
        (["--since", "1d", "--until", "2d"], "before --since"),
        (["--dimension", "tone"], "no such dimension"),
        (["cases.pdf"], "cannot tell the format"),
        (["monitor.db", "--format", "csv"], "exists"),
        (["absent/cases.csv"], "cannot write"),
    ],
)
def test_bad_usage_names_its_cause(stored, export, arguments, message):
    result = export(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
