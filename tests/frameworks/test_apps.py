"""Real apps on each framework, set up by the manual's recipes, that export to a running daemon."""

import gzip
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from dev.harness import ROOT, eventually
from dev.stack.inbox import open_inbox
from monitor.events.event import DIMENSIONS
from monitor.store.texts import load_events
from tests.brokers import require
from tests.frameworks.apps.script import ANSWER, DOCUMENTS, QUESTION
from tests.web.support import site

APPS = Path(__file__).parent / "apps"
PYTHON = Path(sys.prefix) / "frameworks/bin/python"
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": APPS,
    "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "7",  # Small batches split every trace over several requests.
    "DO_NOT_TRACK": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LANGSMITH_TRACING": "false",
}
PLAIN, PROVIDER, LANGCHAIN, LLAMAINDEX, LANGFUSE, PYDANTIC_AI = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/guides/connect.md").read_text(encoding="utf-8"), flags=re.DOTALL
)


def with_openllmetry(recipe):
    recipe = recipe.replace("from openinference.", "from opentelemetry.")
    return recipe.replace("LangChainInstr", "LangchainInstr").replace(".llama_index", ".llamaindex")


def stored_events(db):
    return list(load_events(db, [row["seq"] for row in db["events"].rows]).values())


def test_the_plain_recipe(db, db_path):
    with site(db_path) as client:
        exec(PLAIN.replace("http://127.0.0.1:9464", client.url), {})
    assert [(event.query, event.answer) for event in stored_events(db)] == [(QUESTION, "At noon.")]


def run_app(app, recipe, ways=(), **addresses):
    """Returns the questions that it asked. Its environment holds no address but those given."""
    require(str(PYTHON))  # `make test` builds it.
    program = f"{PROVIDER}\n{recipe}\nimport runpy\nrunpy.run_module({app!r}, run_name='__main__')"
    done = subprocess.run(
        [PYTHON, "-c", program, *ways], env=ENVIRONMENT | addresses, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def assert_one_event_each(db, db_path, asked):
    """Only a trace with no step that retrieves has to wait, as that step's span could still come."""
    at_once = {event.query for event in stored_events(db)}
    assert at_once == {question for question in asked if "sources_in_the" not in question} != set()

    with site(db_path, source={"trace_timeout": "100ms"}):
        eventually(lambda: not db["spans"].count)
    events = stored_events(db)
    read = {e.query: (sorted("\n\n".join(e.contexts or ()).split("\n\n")), e.answer) for e in events}
    assert read == dict.fromkeys(asked, (DOCUMENTS, ANSWER))
    assert (len(events), db["rejects"].count) == (len(asked), 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("app", "recipe", "ways"),
    [
        ("with_langchain", LANGCHAIN, []),
        ("with_langchain", with_openllmetry(LANGCHAIN), []),
        ("with_llamaindex", LLAMAINDEX, []),
        ("with_llamaindex", with_openllmetry(LLAMAINDEX), ["query", "query_async", "chat", "condensed"]),
        ("with_pydantic_ai", PYDANTIC_AI, []),
    ],
    ids=["langchain", "langchain-openllmetry", "llamaindex", "llamaindex-openllmetry", "pydantic-ai"],
)
def test_every_way_of_asking_becomes_one_event_at_once(db, db_path, app, recipe, ways):
    with site(db_path, source={"trace_timeout": "1h"}) as client:
        asked = run_app(app, recipe, ways, OTEL_EXPORTER_OTLP_ENDPOINT=client.url)
    assert_one_event_each(db, db_path, asked)


@pytest.mark.slow
def test_langfuse_gets_an_apps_traces_and_then_our_scores_on_them(db, db_path, monkeypatch):
    with open_inbox() as langfuse:
        keys = {"LANGFUSE_PUBLIC_KEY": "pk-lf-1", "LANGFUSE_SECRET_KEY": "sk-lf-2"}
        for name, value in (keys | {"LANGFUSE_URL": langfuse.url}).items():
            monkeypatch.setenv(f"RAG_MONITOR_{name}", value)
        with site(db_path, source={"trace_timeout": "1h"}) as client:
            own = keys | {"LANGFUSE_BASE_URL": langfuse.url, "LANGFUSE_TRACING_ENVIRONMENT": "production"}
            asked = run_app("with_langfuse", LANGFUSE, OTEL_EXPORTER_OTLP_ENDPOINT=client.url, **own)
            eventually(lambda: db["scores"].count == 3 * db["events"].count and not db["unsent_scores"].count)
        assert_one_event_each(db, db_path, asked)

    assert len({each.headers["Authorization"] for each in langfuse.requests}) == 1
    traces = {
        span.trace_id.hex()
        for each in langfuse.at("/api/public/otel/v1/traces")
        for resource in ExportTraceServiceRequest.FromString(gzip.decompress(each.body)).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }
    bodies = b"\n".join(each.body for each in langfuse.at("/api/public/scores"))
    done = subprocess.run(
        [PYTHON, APPS / "langfuse_scores.py"], input=bodies, env=ENVIRONMENT, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    assert len(traces) == len(asked)
    assert sorted(done.stdout.decode().splitlines()) == sorted(
        f"{trace} {name} 0.9 production" for trace in traces for name in DIMENSIONS
    )
