import json
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx  # noqa: PT013

from monitor.store import retention
from monitor.store.forgetting import forget
from monitor.store.labels import Label, append_labels
from tests.evaluators.scripted import GRADES, Raw, says
from tests.fakes import FakeJudges, make_event, store_scored


def write(*records):
    lines = (json.dumps({"query": "Why?", "contexts": ["Because."]} | record) for record in records)
    Path("events.jsonl").write_text("\n".join(lines))
    return "events.jsonl"


def numbered(count):
    return write(*({"id": f"e{n}", "answer": f"Answer {n}."} for n in range(count)))


@pytest.fixture
def audit(cli, server):
    def run(*arguments, evaluator="rubric", exit_code=0):
        result = cli("audit", *arguments, "--evaluator", evaluator, "--endpoint", server.url, "--json")
        assert result.exit_code == exit_code, result.stderr
        run.stderr = result.stderr
        return json.loads(result.stdout)[evaluator] if result.stdout else None

    return run


def test_failures_are_named_and_left_out_of_the_score(audit, server):
    replies = {"Answer 1": Raw(500), "Answer 2": says('{"correct'), "Answer 3": GRADES | {"correctness": 2}}
    server.answer = lambda prompt: next((r for text, r in replies.items() if text in prompt), GRADES)
    report = audit(numbered(4))
    assert (report["coverage"], report["failed_ids"]) == (0.5, ["e1", "e2"])
    assert report["scores"]["correctness"] == approx(0.7)
    assert report["failure_penalised_scores"]["correctness"] == approx(0.35)
    assert (report["usage"]["calls"], report["usage"]["input_tokens"]) == (7, 300)


def test_when_every_reply_fails_the_scores_are_null(audit, server):
    server.answer = lambda _: ""
    report = audit(numbered(2))
    assert (set(report["scores"].values()), report["coverage"]) == ({None}, 0)


def test_an_endpoint_that_gives_up_still_leaves_a_report(audit, server, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_EVALUATORS__CONCURRENCY", "1")
    server.script = [GRADES, Raw(401)]
    report = audit(numbered(5), exit_code=3)
    assert (report["coverage"], len(report["failed_ids"]), len(server.requests)) == (0.2, 4, 2)
    assert "RAG_MONITOR_LLM_API_KEY" in audit.stderr


def test_text_is_redacted_before_it_is_sent(audit, server, db, db_path):
    Path("config.toml").write_text('[events]\nredact = ["email"]')
    audit(write({"answer": "Write to kim@example.com."}))
    store_scored(db, [make_event(contexts=("Stored before the rule: kim@example.com",))])
    audit("--db", db_path)
    assert ["[email]" in prompt and "kim@" not in prompt for prompt in server.prompts] == [True, True]


def test_repeats_rejects_and_the_generator(audit, server):
    file = write(
        {"answer": "Same."}, {"answer": "Same.", "metadata": {"model": "judge"}}, {"reply_text": "No."}
    )
    report = audit(file)
    assert (report["events"], report["rejected_records"], len(server.requests)) == (2, 1, 1)
    assert "line 3" in audit.stderr
    assert "the judge and the generator are the same model" in audit.stderr


def test_the_details_file_is_a_cache_of_all_but_failures(audit, server):
    file, details = numbered(3), Path("details.jsonl")
    server.script = [""]
    audit(file, "--details", details)
    with details.open("a") as cut_short:
        cut_short.write('{"cache_key": "abc')
    report = audit(file, "--details", details)
    assert (report["coverage"], report["usage"]["calls"]) == (1, 1)
    assert json.loads(details.read_text().splitlines()[-1])["metadata"] == {"reason": "Fine."}
    assert audit(file, "--details", details)["usage"]["calls"] == 0
    assert audit(file, "--details", details, "--model", "other")["usage"]["calls"] == 3


def test_the_details_file_keeps_generated_steps(audit, server):
    Path("config.toml").write_text('[evaluators.criteria.polite]\ndescription = "It is courteous."')
    server.answer = lambda _: {"steps": [f"Step {len(server.requests)}"], "score": 4}
    reports = [audit(numbered(2), "--details", "details.jsonl", evaluator="polite") for _ in range(2)]
    assert reports[0]["version"] == reports[1]["version"]
    assert len(server.requests) == 3


def test_another_file_is_never_written_to(audit):
    file = numbered(1)
    before = Path(file).read_bytes()
    audit(file, "--details", file, exit_code=2)
    assert Path(file).read_bytes() == before


def test_a_sample_of_the_store_is_cached_until_its_text_goes(audit, server, db, db_path):
    seqs = store_scored(db, [make_event(id=f"e{n}") for n in range(30)])
    server.answer = lambda _: GRADES | {"reason": "It quotes a secret."}
    assert [audit("--db", db_path, "--sample", 10)["usage"]["calls"] for _ in range(2)] == [10, 0]
    retention.erase_texts(db, seqs[:15])
    forget(db, ids=[f"e{n}" for n in range(15, 30)], metadata=[], app=None)
    assert "secret." not in "\n".join(line for line in db.conn.iterdump() if '"state"' not in line)
    assert 0 < db["assessments"].count < 10


def test_choosing_from_the_store(audit, db, db_path):
    store_scored(db, [make_event(timestamp=hour * 3600.0, app="ab"[hour % 2]) for hour in range(10)])
    gold = [make_event() for _ in range(3)]
    store_scored(db, gold, kind="gold")
    label = Label(
        app="default", event_id="", kind="gold", dimension="answer_relevance", value=1, annotator="a"
    )
    append_labels(db, [replace(label, event_id=event.id) for event in gold[:2]], 0)
    chosen = [(), ("--app", "a"), ("--since", "3h"), ("--labelled",)]
    reports = [audit("--db", db_path, *options) for options in chosen]
    assert [report["events"] for report in reports] == [10, 5, 3, 2]
    assert {each["metric"]: each["labels"] for each in reports[-1]["agreements"]}["relevance"] == 2


def test_a_labelled_file_sets_evaluators_beside_the_classifiers(cli, server, monkeypatch):
    monkeypatch.setattr("monitor.evaluators.catalogue.load_judges", lambda settings: FakeJudges())
    server.answer = lambda prompt: GRADES | {"groundedness": 5 if "Good" in prompt else 1}
    file = write(
        *(
            {
                "id": f"[red]{n}",
                "query": f"Q{n}\x1b[2J",
                "answer": ("Bad", "Good")[n % 2],
                "labels": {"faithfulness": n % 2},
            }
            for n in range(50)
        )
    )
    result = cli(
        "audit", file, "--evaluator", "rubric", "--evaluator", "classifiers", "--endpoint", server.url
    )
    assert re.search(r"rubric\.groundedness +50 +1\.00 \(.*good", result.stdout)
    assert re.search(r"classifiers +50 .*weak", result.stdout)
    assert "[red]" in result.stdout
    assert "\x1b" not in result.stdout
    assert "rubric took 50 calls, 5,000 tokens in, 1,000 out" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("events.jsonl", "name an evaluator"),
        ("events.jsonl --evaluator rubrik", "choose from verdict, rubric"),
        ("events.jsonl --evaluator rubric", "give --endpoint"),
        ("events.jsonl --evaluator rubric --endpoint localhost:80", "expected a URL"),
        ("events.jsonl --evaluator match --labelled", "leave out FILE"),
        ("empty.jsonl --evaluator match", "holds no events"),
        ("--evaluator match", "no database"),
        ("--evaluator match --since soon", "not a duration"),
    ],
)
def test_bad_usage(cli, arguments, message):
    numbered(1)
    Path("empty.jsonl").touch()
    result = cli("audit", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.fixture
def install(tmp_path, monkeypatch):
    def write_distribution(source):
        module = f"plugin_{abs(hash(tmp_path))}"
        (tmp_path / f"{module}.py").write_text(textwrap.dedent(source))
        info = tmp_path / "plugin-1.dist-info"
        info.mkdir()
        (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[rag_monitor.evaluators]\njargon = {module}:Jargon\n")
        monkeypatch.syspath_prepend(tmp_path)

    return write_distribution


def test_the_documented_evaluator_of_your_own(audit, server, install):
    page = (Path(__file__).parents[2] / "docs/reference/evaluators.md").read_text(encoding="utf-8")
    install(next(block for block in page.split("```") if "class Jargon" in block).removeprefix("python"))
    server.script = [{"terms": ["idempotent"]}, "no JSON"]
    report = audit(numbered(2), evaluator="jargon")
    assert (report["scores"], report["coverage"]) == ({"plainness": 0.5}, 0.5)


def test_a_faulty_evaluator_gives_missing_assessments(audit, install):
    install("""
        from monitor.evaluators import Assessment

        class Jargon:
            name, version, metrics = "jargon", "1", {"m": None}

            def __init__(self, model):
                pass

            async def assess(self, event):
                scores = {"e0": {"m": 1}, "e1": {"m": 7}, "e2": {"m": float("nan")}, "e3": {"typo": 1}}
                return Assessment(self.name, self.version, scores[event.id])
    """)
    report = audit(numbered(5), evaluator="jargon")
    assert (report["scores"], report["failed_ids"]) == ({"m": 1}, ["e1", "e2", "e3", "e4"])
    assert "unexpected KeyError" in report["failure_reasons"]


@pytest.mark.parametrize(
    ("name", "message"), [("faithfulness", "is taken"), ("answer", "is taken"), ("Tone", "lower-case")]
)
def test_a_criterion_needs_a_name_of_its_own(cli, name, message):
    Path("config.toml").write_text(f'[evaluators.criteria.{name}]\ndescription = "Good."')
    result = cli("audit", numbered(1))
    assert (result.exit_code, message in result.stderr) == (2, True)
