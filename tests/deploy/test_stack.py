"""From events on a real broker, through the daemon, Prometheus and Alertmanager, to pages and dashboards."""

import json
import random
import re
import time
from contextlib import ExitStack
from functools import partial
from string import Template
from types import SimpleNamespace
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from dev.harness import daemon_settings, eventually, running
from dev.stack.inbox import open_inbox
from dev.stack.servers import ALERTMANAGER, ROOT, alertmanager, prometheus
from dev.stack.traffic import send_events, send_labels
from monitor.demo.traffic import Conditions, generate
from tests.brokers import require

pytestmark = pytest.mark.slow

APP = "shop"
HOUR = 3_600
EVENTS_AN_HOUR = 50
ACTS = {
    "healthy": (24, Conditions()),
    "regressed": (6, Conditions(hallucinated=0.6, variant="v2")),
    "mended": (14, Conditions()),
}
DASHBOARDS = sorted((ROOT / "grafana" / "dashboards").glob("*.json"))


def script():
    """Each act's records, with the scores of a judge that is mostly right."""
    chance = random.Random(0)
    now = time.time() // HOUR * HOUR - sum(hours for hours, _ in ACTS.values()) * HOUR
    for name, (hours, conditions) in ACTS.items():
        records = [generate(chance, conditions) for _ in range(hours * EVENTS_AN_HOUR)]
        for number, record in enumerate(records):
            now += HOUR / EVENTS_AN_HOUR
            scores = {
                dimension: chance.betavariate(*((8, 2) if good else (2, 5)))
                for dimension, good in record["labels"].items()
            }
            record.update(id=f"{name}-{number}", app=APP, timestamp=now, scores=scores, reference="30 days.")
        yield name, records


class Prometheus:
    def __init__(self, url):
        self.url = url

    def _ask(self, path, **parameters):
        with urlopen(f"{self.url}/api/v1/{path}", urlencode(parameters).encode(), timeout=30) as response:
            return json.load(response)["data"]["result"]

    def query(self, expr, at=None):
        return self._ask("query", query=expr, time=at or time.time())

    def query_range(self, expr, start, end):
        return self._ask("query_range", query=expr, start=start, end=end, step=1)


def announced(messages):
    """The status that each alert had in the last message that named it."""
    return {
        (
            alert["labels"]["alertname"],
            alert["labels"].get("dimension"),
            alert["labels"].get("segment"),
        ): alert
        for message in messages
        for alert in message["alerts"]
    }


@pytest.fixture(scope="module")
def night(broker, tmp_path_factory):
    """Plays the acts. `after` holds what each receiver had been sent once each act had settled."""
    require("prometheus", ALERTMANAGER)
    folder = tmp_path_factory.mktemp("stack")
    events, labels = "night-events", "night-labels"
    broker.create_topic(events, partitions=3)
    broker.create_topic(labels)
    settings = daemon_settings(
        folder / "monitor.db",
        f"kafka://{broker.address}/{events}",
        source={"labels_topic": labels},
        sampling={"enabled": False},
        evaluators={"use": ["match"]},
        drift={"window_size": 150, "baseline_size": 300},
        # All are drawn, so that the run does not depend on the database's random key.
        labels={"daily_budget": 1e6},
    )
    with ExitStack() as stack:
        daemon = stack.enter_context(running(settings))
        inbox = stack.enter_context(open_inbox())
        alertmanager_url = stack.enter_context(alertmanager(folder, inbox))
        server = Prometheus(stack.enter_context(prometheus(folder, daemon.url, alertmanager_url)))
        night = SimpleNamespace(daemon=daemon, prometheus=server, start=time.time(), after={}, ended={})

        def delivered():
            alerts = announced(inbox.received["webhook"]).values()
            firing = sum(alert["status"] == "firing" for alert in alerts)
            return firing == daemon.metric("rag_alert_firing")

        for name, records in script():
            send_labels(broker, labels, records[::7], ["second"])
            send_labels(broker, labels, records, ["first"])
            eventually(lambda: not daemon.metric("rag_consumer_lag_records"))
            send_events(broker, events, records)
            analysed = f"rag_watermark_timestamp_seconds > {records[-1]['timestamp'] - 1}"
            eventually(partial(server.query, f"{analysed} and rag_catching_up == 0"), timeout=180)
            eventually(lambda: inbox.received["dead-mans-switch"] and delivered())
            time.sleep(4)  # As long as a further alert would take to arrive.
            night.after[name], night.ended[name] = inbox.received, time.time()
        yield night


def test_a_regression_pages_and_resolves_and_healthy_traffic_does_not(night):
    healthy, regressed, mended = night.after.values()
    key = ("RagQualityRegressed", "answer_faithfulness", None)

    armed = 'rag_alert_armed{alert=~"RagQuality.*", dimension="answer_faithfulness", segment=""} == 1'
    assert len(night.prometheus.query(armed, night.ended["healthy"])) == 2
    assert not night.prometheus.query("max_over_time(rag_alert_firing[1h]) > 0", night.ended["healthy"])
    assert healthy["dead-mans-switch"]
    assert not healthy["webhook"]
    assert not healthy["pagerduty"]

    page = announced(regressed["webhook"])[key]
    assert page["status"] == "firing"
    assert (page["labels"]["app"], page["labels"]["severity"]) == (APP, "critical")
    summary = page["annotations"]["summary"]
    now, usual = re.search(r"([\d.]+)% of labels are good, against ([\d.]+)%\. Cause: ", summary).groups()
    assert float(now) == pytest.approx(40, abs=15)
    assert float(usual) == pytest.approx(94, abs=4)
    assert regressed["pagerduty"][-1]["event_action"] == "trigger"
    assert "Quality has regressed" in regressed["pagerduty"][-1]["payload"]["summary"]

    resolution = announced(mended["webhook"])[key]
    assert (resolution["status"], resolution["fingerprint"]) == ("resolved", page["fingerprint"])
    actions = [message["event_action"] for message in mended["pagerduty"]]
    assert actions == ["trigger"] * (len(actions) - 1) + ["resolve"]
    assert len({message["dedup_key"] for message in mended["pagerduty"]}) == 1


def test_the_links_of_alerts_open_their_pages(night):
    regressed = night.after["regressed"]
    links = {alert["annotations"]["page_url"] for alert in announced(regressed["webhook"]).values()}
    assert regressed["pagerduty"][-1]["client_url"] in links
    for link in links:
        assert link.startswith(night.daemon.url)
        assert night.daemon.get(link.removeprefix(night.daemon.url))[0] == 200
    for name in ("RagMonitorDown", "RagIngestStalled", "RagIngestLagging"):  # These name no app.
        assert night.daemon.get(f"/alert?app=&name={name}&dimension=&segment=")[0] == 200


@pytest.mark.parametrize("file", DASHBOARDS, ids=lambda file: file.stem)
def test_every_query_of_a_dashboard_returns_data(night, file):
    dashboard, server = json.loads(file.read_text()), night.prometheus
    values = {"__rate_interval": "10s", "__interval": "1s"}
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            options = {each["metric"][label] for each in server.query(Template(series).substitute(values))}
            chosen = variable.get("current", {}).get("value") or max(options)
            assert chosen in options
            values[variable["name"]] = chosen
    assert (values["app"], values["page"]) == (APP, night.daemon.url)

    def has_data(query):
        expr = Template(query["expr"]).substitute(values)
        if query.get("instant"):
            found = server.query(expr, night.ended["regressed"])
            numbers = [each["value"][1] for each in found]
        else:
            found = server.query_range(expr, night.start, night.ended["mended"])
            numbers = [number for each in found for _, number in each["values"]]
        named = set(re.findall(r"{{(\w+)}}", query.get("legendFormat", "")))
        return set(numbers) - {"NaN"} and named <= {label for each in found for label in each["metric"]}

    queries = [query for panel in dashboard["panels"] for query in panel.get("targets", [])]
    assert queries
    assert [
        query["expr"] for query in queries + dashboard["annotations"]["list"] if not has_data(query)
    ] == []


def test_a_new_variant_is_marked_once_when_it_appears(night):
    marks = json.loads(DASHBOARDS[0].read_text())["annotations"]["list"][0]
    expr = Template(marks["expr"]).substitute(app=APP, __interval="1s")
    found = night.prometheus.query_range(expr, night.ended["healthy"], night.ended["mended"])
    assert [(each["metric"], len(each["values"])) for each in found] == [({"segment": "variant=v2"}, 1)]
