"""Every public name is in public.txt. None may go, and a new one is added there on purpose."""

import dataclasses
import inspect
import json
import re
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import click
import pytest
import yaml
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from dev.harness import ROOT, endpoints_in, eventually, process, record
from monitor import stats, testing
from monitor.cli import main
from monitor.config import Settings
from monitor.events.event import DIMENSIONS
from monitor.metrics.pipeline import WorkerMetrics
from monitor.metrics.status import LiveStatus
from monitor.web.application import TABLES
from tests.evaluators.scripted import ScriptedServer
from tests.released.release import OPENING_COMMANDS, json_values, resume_log, unpack
from tests.web.support import Client

pytestmark = pytest.mark.slow

SNAPSHOT = Path(__file__).with_name("public.txt")
MODULES = ("stats", "routing", "testing", "evaluators", "scoring")
# What each route is asked, so that its answer holds every key.
QUERIES = {
    "/v1/alert": ("name=RagQualityCollapsed", "name=RagQueryDrift", "name=RagMappingBroken"),
    "/v1/answers": ("", "app=help&show=all"),
    "/v1/incident": ("id=4",),
    "/v1/event": ("id=e1", "app=chat&id=w1"),
}
NEED_AN_ID = ("/v1/event", "/v1/incident")
BODIES = {
    "/v1/events": json.loads(record(1, app="shop")),
    "/v1/labels": {"app": "shop", "id": "e1", "labels": {"answer_relevance": 1}},
    "/v1/labels/undo": {},
    "/v1/labels/draw": {"app": "shop"},
    "/v1/rejects/retry": {"app": "shop"},
    "/v1/traces": {"resourceSpans": []},
    "/v1/baselines/set": {"app": "shop", "start": "2026-01-05", "end": "2026-01-06"},
    "/v1/baselines/accept": {"app": "shop"},
}
# The keys under these come from the data.
USERS_KEYS = re.compile(
    r"(metadata|lag|failure_reasons|by_variant|by_answer_length|disagreements\[\]\.scores)$"
)


def command_names(command=main, path="rag-monitor"):
    context = click.Context(command)
    for parameter in command.params:  # Without the help option, whose names click caches at first use.
        for name in (*parameter.opts, *parameter.secondary_opts):
            yield f"command {path}", name
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from command_names(command.get_command(context, name), f"{path} {name}")


def setting_names():
    schema = Settings.model_json_schema()
    tables = {name: each["$ref"].rpartition("/")[2] for name, each in schema["properties"].items()}
    for name, model in (tables | {"evaluators.criteria.NAME": "Criterion"}).items():
        yield from ((f"settings {name}", key) for key in schema["$defs"][model]["properties"])
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "monitor").rglob("*.py"))
    yield from (("environment", name) for name in re.findall(r"RAG_MONITOR(?:_[A-Z]+)+\b", source))
    yield from (("entry points", name) for name in re.findall(r'"(rag_monitor\.[a-z]+)"', source))


def alert_names():
    groups = yaml.safe_load((ROOT / "deploy/prometheus/rules/alerts.yml").read_text())["groups"]
    for rule in (rule for group in groups for rule in group["rules"]):
        yield (
            (f"alerts {rule['labels']['severity']}", rule["alert"])
            if "alert" in rule
            else ("rules", rule["record"])
        )


def python_names():
    for module in (import_module(f"monitor.{name}") for name in MODULES):
        for name in getattr(module, "__all__", ["route"]):
            yield f"python {module.__name__}", name
            yield from members(f"python {module.__name__}.{name}", getattr(module, name))
    rows = [[0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
    good = {"query": "?", "answer": "Yes.", **{key: {"context_relevance": 1} for key in ("scores", "labels")}}
    [verdict] = testing.assert_quality([good] * 50, baseline=0.0)
    for name, result in {
        "stats.estimate_rate": stats.estimate_rate([1, 0], [0.9, 0.1], [0.5]),
        "stats.compare_embeddings": stats.compare_embeddings(rows, rows),
        "testing.assert_quality": verdict,
    }.items():
        yield from members(f"python monitor.{name} returns", type(result))


def members(subject, value):
    if inspect.isfunction(value):
        yield from ((subject, name) for name in inspect.signature(value).parameters if name != "self")
        return
    fields = dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
    for name in {field.name for field in fields} | {name for name in vars(value) if name[0] != "_"}:
        yield subject, name
        if inspect.isfunction(method := getattr(value, name, None)):
            yield from members(f"{subject}.{name}", method)


def json_keys(subject, value, path=""):
    if isinstance(value, list):
        for each in value:
            yield from json_keys(subject, each, f"{path}[]")
    elif isinstance(value, dict) and not USERS_KEYS.search(path):
        for key, each in value.items():
            key = "DIMENSION" if key in DIMENSIONS else "APP" if key in ("shop", "help", "chat") else key
            yield f"json {subject} {path or '.'}", key
            yield from json_keys(subject, each, f"{path}.{key}")


def metric_names(exposition):
    for family in text_string_to_metric_families(exposition):
        if family.name.startswith("rag_") and not family.name.endswith("_created"):
            labels = {label for sample in family.samples for label in sample.labels}
            yield from ((f"metric {family.name}", name) for name in (f"({family.type})", *labels))


def worker_metric_names():
    registry = CollectorRegistry()
    WorkerMetrics(LiveStatus(lag={"events/0": 0}, judge_versions={"dimension": "1"}), registry)
    return metric_names(generate_latest(registry).decode())


def output_names(cli):
    judge = next(Path("judges").glob("answer_faithfulness-*"))
    for command in (
        *(each for each in OPENING_COMMANDS if each != "gold export"),
        "audit --evaluator rubric --evaluator match --labelled --json",
        f"judge eval {judge} --json",
        "inspect log.jsonl --json",
    ):
        subject = re.match(r"(gold |judge |baseline |rejects )?[a-z]+", command)[0]
        for value in json_values(cli(*command.split()).stdout):
            yield from json_keys(subject, value)


def route_names(endpoints, method):
    client = Client(endpoints.url)
    for path in ("/metrics", "/healthz", "/readyz"):
        if client.get(path).status == 200:
            yield "routes open", f"GET{path}"
    routes = [(route, table.roles[route.handler]) for table in TABLES for route in table.definitions]
    for route, role in (each for each in routes if each[0].method == method):
        yield f"routes {role or 'open'}", f"{route.method}{route.path}"
        if not route.path.startswith("/v1/"):
            continue
        subject = f"{route.method} {route.path}"
        if route.method == "POST":
            replies = [
                client.post(route.path, BODIES[route.path], headers={"Content-Type": "application/json"})
            ]
        else:
            queries = (q if "app=" in q else f"app=shop&{q}" for q in QUERIES.get(route.path, [""]))
            replies = [client.get(f"{route.path}?{query}") for query in queries]
            refusal = client.get(f"{route.path}?unknown=1" + ("&id=1" if route.path in NEED_AN_ID else ""))
            yield from json_keys("refusal", refusal.json) if refusal.status == 400 else ()
            for name in re.findall(r"\w+", refusal.json.get("error", "").partition("there are ")[2]):
                yield f"parameters {subject}", name
        for reply in replies:
            assert reply.status == 200, reply.text
            first_line = reply.text.partition("\n")[0]  # An export has many.
            yield from json_keys(subject, json.loads(first_line))


def daemon_names(folder):
    run = ("run", "--source", "log.jsonl", "--listen", "127.0.0.1:0")
    with process(*run, log=folder / "run.log", real_judges=True):
        endpoints = endpoints_in(folder / "run.log")
        eventually(lambda: endpoints.metric("rag_quality_ci_low", app="shop"))
        yield from metric_names(endpoints.get("/metrics")[1])
        yield from route_names(endpoints, "GET")
        resume_log(folder)
        eventually(
            lambda: (
                endpoints.metric("rag_records_total", app="help", outcome="scored") == 9
                and endpoints.metric("rag_pending_events") == 0
                and endpoints.metric("rag_alert_firing", alert="RagQualityCollapsed")
                and endpoints.metric("rag_alert_cause_info", alert="RagQualityCollapsed")
                and endpoints.metric("rag_evaluator_sampling_ratio") is not None
                and endpoints.metric("rag_evaluator_last_success_timestamp_seconds")
            )
        )
        yield from metric_names(endpoints.get("/metrics")[1])
        yield from route_names(endpoints, "GET")
        yield from route_names(endpoints, "POST")


@pytest.mark.filterwarnings("ignore::monitor.testing.GateWarning")
def test_no_public_name_goes_and_none_is_added_by_accident(tmp_path, cli, monkeypatch):
    unpack(tmp_path)
    with ScriptedServer() as server:
        monkeypatch.setenv("RAG_MONITOR_EVALUATORS__ENDPOINT", server.url)
        monkeypatch.setenv("RAG_MONITOR_EVALUATORS__DAILY_CALLS", "1000")
        found = {*command_names(), *setting_names(), *alert_names(), *python_names(), *worker_metric_names()}
        found |= {*output_names(cli), *daemon_names(tmp_path)}
    by_subject = defaultdict(list)
    for subject, name in sorted(found):
        by_subject[subject].append(name)
    current = tmp_path / SNAPSHOT.name
    current.write_text("".join(f"{subject}: {' '.join(names)}\n" for subject, names in by_subject.items()))
    rows = (line.split(": ") for line in SNAPSHOT.read_text().splitlines())
    promised = {(subject, name) for subject, names in rows for name in names.split()}
    assert sorted(promised - found) == [], "programs written against a release use these: bring them back"
    assert sorted(found - promised) == [], (
        f"if these are meant to stay for good, copy {current} to {SNAPSHOT}"
    )
