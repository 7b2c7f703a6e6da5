import gzip
import json
import random
import re
import shlex
import tomllib
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import pytest

from dev.harness import ROOT, lines, record
from monitor.demo.story import tell
from monitor.events.event import ANSWER_FAITHFULNESS, DIMENSIONS
from monitor.inspection import judging, reading
from monitor.store import texts
from monitor.store.database import open_database
from tests.evaluators.scripted import Raw, ScriptedServer, verdict
from tests.fakes import FakeJudges, make_event
from tests.inspection.logs import START, USUAL, KnowingJudges, save_csv, traffic
from tests.web.chromium import chromium, new_page

pytestmark = pytest.mark.slow

NEW_TOPIC = replace(USUAL, new_topic=0.35)
BAD_RELEASE = ((450, USUAL), (150, replace(NEW_TOPIC, hallucinated=0.6, variant="v2")), (150, NEW_TOPIC))


@pytest.fixture
def judged(monkeypatch):
    def use(records=None):
        judges = KnowingJudges(records) if records else FakeJudges()
        monkeypatch.setattr("monitor.judges.start.load_panel", lambda _: judges)
        return records

    return use


def found(cli, *arguments):
    result = cli("inspect", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_real_judges_name_the_demos_release_topic_and_gap(cli):
    findings = found(cli, save_csv("demo.csv", tell(end=START).records), "--profile", "fast")
    assert findings["events"] == findings["scored"] == 2700
    (fall,) = (each for each in findings["incidents"] if each["dimension"] == ANSWER_FAITHFULNESS)
    assert (fall["suspects"][0]["key"], fall["suspects"][0]["value"]) == ("variant", "v2")
    assert any("tour" in " ".join(topic["examples"]) for topic in findings["topics"])
    assert "insurance" in findings["gaps"][0]["keywords"]
    assert "id" not in findings["gaps"][0]


def test_the_summary_names_what_it_found(cli, judged):
    result = cli("inspect", save_csv("log.csv", judged(traffic(*BAD_RELEASE))))
    said = " ".join(result.stdout.split())
    assert "Read 750 events of log.csv" in said
    assert "The top suspect is variant v2" in said
    assert "New topics" in said
    assert "insurance" in said.partition("Knowledge gaps")[2]
    assert said.endswith("rag-monitor inspect log.csv --sheet labels.xlsx")
    assert [each.name for each in Path().iterdir()] == ["log.csv"]


def test_a_topic_that_came_long_before_the_end_is_not_taken_into_the_baseline(cli, judged):
    findings = found(cli, save_csv("log.csv", judged(tell(end=1_790_000_000).records)))
    (topic,) = findings["topics"]
    assert (topic["share"], topic["baseline_share"]) == (pytest.approx(NEW_TOPIC.new_topic, abs=0.1), 0)


@pytest.mark.parametrize("events", [3, 200, 900])
def test_a_healthy_log_has_no_incident(cli, judged, events):
    findings = found(cli, save_csv("log.csv", judged(traffic((events, USUAL)))))
    assert (findings["incidents"], findings["topics"]) == ([], [])
    assert findings["apps"][0]["has_baseline"] == (events > 3)
    assert findings["apps"][0]["status"] == ("steady" if events == 900 else "unknown")


def test_a_bad_release_is_named_in_a_short_log_also_beside_the_shipped_settings(cli, judged):
    records = judged(traffic((60, USUAL), (60, replace(USUAL, hallucinated=0.6, variant="v2"))))
    findings = found(cli, save_csv("log.csv", records))
    (difference,) = (each for each in findings["differences"] if each["of_variants"])
    assert (difference["dimension"], difference["lower"]["variant"]) == (ANSWER_FAITHFULNESS, "v2")
    assert findings["apps"][0]["status"] == "fell"
    Path("config.toml").write_bytes((ROOT / "config.toml").read_bytes())
    assert found(cli, "log.csv") == findings


def test_an_undated_log_keeps_its_order_and_shows_its_fall(cli, judged):
    records = judged(traffic((300, USUAL), (300, replace(USUAL, hallucinated=0.9))))
    Path("log.jsonl").write_bytes(lines(json.dumps(each | {"timestamp": None}).encode() for each in records))
    said = " ".join(cli("inspect", "log.jsonl").stdout.split())
    assert re.search(r"Answer faithfulness fell from 0\.8\d to 0\.[12]\d, from event [23]\d\d of", said)
    assert re.search(r"Answer faithfulness 0\.\d\d [▆▇█]{10}.*?[▁▂▃]{10} ", said)


def test_a_log_as_people_save_it_gives_the_same_findings(cli, judged):
    records = judged(traffic((200, USUAL), (100, replace(USUAL, hallucinated=0.7, variant="v2"))))
    save_csv(
        "messy.csv",
        random.Random(0).sample(records, 300),
        delimiter=";",
        above=[["Log"], []],
        encoding="utf-16",
    )
    Path("messy.csv.gz").write_bytes(gzip.compress(Path("messy.csv").read_bytes()))
    clean, messy = found(cli, save_csv("clean.csv", records)), found(cli, "messy.csv.gz")
    assert clean["incidents"]
    assert clean | {"next_step": ""} == messy | {"next_step": ""}


def test_the_next_steps_lead_to_intervals_that_hold_the_truth(cli, judged):
    records = judged(traffic((400, replace(USUAL, hallucinated=0.3))))
    drawn = cli(*shlex.split(found(cli, save_csv("my log.csv", records))["next_step"])[1:])
    command = shlex.split(drawn.stdout.splitlines()[-1])[1:]
    assert "holds no labels yet" in cli(*command).stderr

    def label(rows):
        book = openpyxl.load_workbook("labels.xlsx")
        header, *cells = book.worksheets[0].iter_rows()
        for row in (dict(zip((each.value for each in header), row, strict=True)) for row in cells[:rows]):
            for name, value in records[int(row["id"].value[1:])]["labels"].items():
                row[name].value = value
        book.save("labels.xlsx")

    label(20)
    assert "30 more labels are needed" in cli(*command).stdout
    label(None)
    findings = found(cli, *command[1:], "--budget", "1ms")
    assert 50 <= findings["scored"] < 70
    for name, each in zip(DIMENSIONS, findings["scores"], strict=True):
        truth = [row["labels"][name] for row in records if name in row["labels"]]
        assert each["labels"] >= 50
        assert each["estimate"]["low"] < sum(truth) / len(truth) < each["estimate"]["high"]
    assert cli(*shlex.split(findings["next_step"])[1:]).exit_code == 0
    assert "may hold labels" in cli("inspect", "my log.csv", "--sheet", "labels.xlsx").stderr
    other = cli("inspect", save_csv("other.csv", records[::-1]), "--labels", "labels.xlsx")
    assert (other.exit_code, "names no event that --sheet draws" in other.stderr) == (2, True)


@pytest.mark.parametrize("sheet", ["labels.csv", "labels.jsonl"])
def test_the_filled_sheet_imports_as_reference_gold_as_inspect_says(cli, judged, sheet):
    judged()
    history = [{"role": "user", "content": "Hello,\nanyone?"}, {"role": "assistant", "content": "Yes."}]
    contexts = ["One.\n\n[7] A footnote.", "Two."]
    Path("log.jsonl").write_bytes(lines(record(n, history=history, contexts=contexts) for n in range(3)))
    command = shlex.split(cli("inspect", "log.jsonl", "--sheet", sheet).stdout.split("`")[1])
    blank, filled = ('"","","",', '"1","1","1",') if "csv" in sheet else ('ce": null', 'ce": 1')
    Path(sheet).write_bytes(Path(sheet).read_bytes().replace(blank.encode(), filled.encode()))
    assert "3 new reference rows" in cli(*command[1:], "--db", "monitor.db").stdout
    with closing(open_database(Path("monitor.db"))) as db:
        (event,) = texts.load_events(db, [1]).values()
    assert (list(event.contexts), list(map(asdict, event.history))) == (contexts, history)


def test_long_variant_names_are_whole_at_80_columns(cli, judged):
    judged()
    names = [f"prompt-2026-03-01-{style}-with-citations" for style in ("brief", "formal", "warm", "plain")]
    Path("log.jsonl").write_bytes(lines(record(n, variant=names[n % 4]) for n in range(8)))
    said = cli("inspect", "log.jsonl", env={"COLUMNS": "80"}).stdout
    assert "Too few events to compare these variants" in said
    assert [line.split() for line in said.splitlines() if "prompt" in line and "0.90" in line] == [
        [name, *["0.90"] * 3] for name in sorted(names)
    ]


def test_a_large_log_is_counted_whole_and_sampled_evenly(cli, judged, monkeypatch):
    monkeypatch.setattr(reading, "LARGEST_SAMPLE", 200)
    records = judged(traffic((1500, USUAL), (1500, replace(USUAL, variant="v2"))))
    findings = found(cli, save_csv("log.csv", records))
    assert (findings["events"], findings["scored"]) == (3000, 200)
    assert [80 < each["events"] < 120 for each in findings["scores"][0]["by_variant"]] == [True, True]


@pytest.mark.parametrize("seconds_an_event", [0.01, 0.5, 6])
def test_judging_uses_its_time_and_no_more(monkeypatch, seconds_an_event):
    judges = FakeJudges(width=2)

    def clock():
        return seconds_an_event * sum(map(len, judges.batches))

    monkeypatch.setattr(judging, "time", SimpleNamespace(monotonic=clock))
    results = judging.judge_until(judges, dict.fromkeys(range(9000), make_event()), deadline=120)
    assert [each.number for each in results] == list(range(len(results)))
    assert 90 < clock() + 0.01 * len(results) <= 115


def test_unread_records_come_with_a_mapping_that_mends_them(cli, judged):
    judged()
    theirs = {
        "logged": "2026-03-01 10:00:00",
        "req": {"prompt": "Can I bring my dog along on the ferry?"},
        "hits": [{"doc": "d-1", "body": "Dogs travel free."}],
        "completion": "Yes, for free.",
    }
    Path("log.jsonl").write_text(f"{json.dumps(theirs)}\n" * 3)
    failed = cli("inspect", "log.jsonl")
    assert failed.exit_code == 2
    assert "Could not read 3 records, first log.jsonl line 1: no query among" in failed.stderr
    mapping = failed.stderr[failed.stderr.index("[events.fields]") :]
    fields = {"query": "req.prompt", "contexts": "hits.*.body", "answer": "completion"}
    assert tomllib.loads(mapping) == {"events": {"fields": fields}}
    Path("config.toml").write_text(mapping)
    findings = found(cli, "log.jsonl")
    assert [findings[key] for key in ("events", "rejected", "without_contexts", "without_time")] == [
        3,
        0,
        0,
        3,
    ]
    assert "No event has a time" in cli("inspect", "log.jsonl").stdout


def test_apps_are_told_apart_and_a_repeat_counts_once(cli, judged):
    judged()
    records = [record(n, app="ab"[n % 2], scores={ANSWER_FAITHFULNESS: n % 2}) for n in (*range(9), 0)]
    Path("log.jsonl").write_bytes(
        lines([*records, b"{broken", record(20, contexts=None, notes=["Some text."])])
    )
    findings = found(cli, "log.jsonl")
    means = {
        s["app"]: (s["events"], s["judge_mean"])
        for s in findings["scores"]
        if s["dimension"] == ANSWER_FAITHFULNESS
    }
    assert (means["a"], means["b"]) == ((5, 0), (4, 1))
    assert (findings["rejected"], findings["mapping"]) == (1, {"contexts": "notes"})
    said = " ".join(cli("inspect", "log.jsonl").stdout.split())
    assert ("Left out 1 event whose id an earlier one has" in said, "random sample" in said) == (True, False)


def test_no_input_is_overwritten_and_no_work_is_wasted(cli):
    Path("log.jsonl").write_bytes(lines([record(1)]))
    for flags, cause in {
        ("--html", "./log.jsonl"): "is read by this command",
        ("--html", "nowhere/report.html"): "its folder does not exist",
        ("--sheet", "labels.doc"): "cannot tell the format",
        ("--budget", "10"): "such as 500ms",
    }.items():
        result = cli("inspect", "log.jsonl", *flags)
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_the_report_is_one_file_in_which_text_stays_text(cli, judged):
    markup = '<img src="http://127.0.0.1:9/x" onerror="document.title=1"> <a href="">\x1b[31m[/bold]'
    records = [
        each | {"answer": f"{markup} {each['answer']}", "variant": each["variant"].replace("v2", "<b>v2")}
        for each in traffic(*BAD_RELEASE)
    ]
    result = cli("inspect", save_csv("log.csv", judged(records)), "--html", "report.html")
    assert result.exit_code == 0, result.stderr
    assert "\x1b" not in result.stdout
    with chromium() as browser:
        page, requests = new_page(browser, offline=True, viewport={"width": 390, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := Path("report.html").absolute().as_uri())
        assert requests == [address]
        assert page.locator("img, script, link, form, [href]:not([href^='#incident-'])").count() == 0
        assert '<img src="http://127.0.0.1:9/x"' in page.locator("mark").first.inner_text()
        assert "variant <b>v2" in page.locator(".suspect").first.inner_text()
        assert "insurance" in page.locator("#gaps").inner_text()
        assert page.locator(".estimate .chart path.line").count() == len(DIMENSIONS)
        assert page.locator(".chart").first.bounding_box()["height"] > 100  # So the styles are in it.
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_an_llm_finds_the_variant_whose_faults_the_classifiers_miss(cli, judged):
    judged()
    wrong = {"variant": "v2", "answer": "You have 90 days."}
    Path("log.jsonl").write_bytes(lines(record(n, **wrong if n % 4 == 0 else {}) for n in range(120)))
    with ScriptedServer() as server:
        bad = verdict("The contexts say 30.", ["90"], answer_faithfulness="bad")
        server.answer = lambda prompt: bad if "90 days" in prompt else verdict()
        assert found(cli, "log.jsonl")["apps"][0]["status"] != "fell"
        assert not server.requests
        findings = found(cli, "log.jsonl", "--endpoint", server.url)
        result = cli("inspect", "log.jsonl", "--endpoint", server.url, "--html", "report.html")
        server.answer = lambda _: Raw(401)
        refused = cli("inspect", "log.jsonl", "--endpoint", server.url)
    [difference] = findings["differences"]
    assert (difference["by_llm"], difference["lower"]["variant"]) == (True, "v2")
    assert server.url in findings["next_step"]
    assert "at most 120 calls" in result.stderr
    for text in (result.stdout, Path("report.html").read_text()):
        assert "judge calls 75.0% good" in text
        assert "The contexts say 30." in text
    assert (refused.exit_code, "Read 120 events" in refused.stdout) == (3, True)
