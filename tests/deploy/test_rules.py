"""The alert rules, and where Alertmanager sends them."""

import json
import re
import subprocess
from urllib.request import Request, urlopen

import pytest
import yaml

from dev import write_rules
from dev.harness import eventually
from dev.stack.inbox import open_inbox
from dev.stack.servers import ALERTMANAGER, DEPLOY, ROOT, alertmanager
from monitor.config.alert_types import ALERT_TYPES, DAEMON_ALERTS, MEASURES
from tests.brokers import require

pytestmark = pytest.mark.slow

RULES = {
    rule["alert"]: rule
    for group in yaml.safe_load(write_rules.FILE.read_text())["groups"]
    for rule in group["rules"]
    if "alert" in rule
}
CASES = DEPLOY / "prometheus" / "alerts_test.yml"
PAGES = sorted(name for name in DAEMON_ALERTS if RULES[name]["labels"]["severity"] == "critical")


def promtool(*arguments):
    require("promtool")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_are_current():
    assert write_rules.FILE.read_text() == write_rules.render(), "run `python -m dev.write_rules`"


def test_every_measure_is_put_into_words():
    assert {measure for each in ALERT_TYPES.values() for measure in each.measures} == set(MEASURES)


def test_every_alert_has_a_rule():
    assert list(RULES) == list(ALERT_TYPES)


def test_promtool_passes_the_configuration_and_the_cases():
    promtool("check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    promtool("test", "rules", CASES)


def test_every_rule_has_a_case_in_which_it_fires():
    checks = [
        check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == set(RULES)


def test_every_rule_has_a_section_in_the_runbook_with_its_severity():
    sections = re.findall(r"^### (Rag\w+)\n\n(\w+)", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE)
    severities = {name: rule["labels"]["severity"].title() for name, rule in RULES.items()}
    assert dict(sections) == severities | {"RagWatchdog": "Always"}


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """What the receivers get when every alert fires for two apps, and only one has a broken mapping."""
    require(ALERTMANAGER)
    names = sorted(set(DAEMON_ALERTS) - {"RagMappingBroken"})
    firing = [("misread", "RagMappingBroken")] + [
        (app, name) for app in ("misread", "sound") for name in names
    ]
    alerts = [{"labels": RULES[name]["labels"] | {"alertname": name, "app": app}} for app, name in firing]
    alerts.append({"labels": RULES["RagWatchdog"]["labels"] | {"alertname": "RagWatchdog"}})
    with open_inbox() as inbox, alertmanager(tmp_path_factory.mktemp("routing"), inbox) as url:
        headers = {"Content-Type": "application/json"}
        urlopen(Request(f"{url}/api/v2/alerts", json.dumps(alerts).encode(), headers)).close()
        expected = {"webhook": 2, "pagerduty": 2, "dead-mans-switch": 1}
        eventually(lambda: all(len(inbox.received[name]) >= count for name, count in expected.items()))
    return inbox.received


def names_sent(messages, app=None):
    alerts = [alert["labels"] for message in messages for alert in message["alerts"]]
    return {labels["alertname"] for labels in alerts if labels.get("app") == app}


def test_a_broken_mapping_silences_its_own_apps_warnings_on_quality_but_no_page(sent):
    assert names_sent(sent["webhook"], "misread") == {
        "RagMappingBroken",
        "RagIngestSilent",
        *PAGES,
    }
    assert names_sent(sent["webhook"], "sound") == set(DAEMON_ALERTS) - {"RagMappingBroken"}


def test_critical_alerts_alone_page_with_one_incident_an_app(sent):
    incidents = {each["dedup_key"]: each["payload"]["custom_details"]["firing"] for each in sent["pagerduty"]}
    assert (
        sorted(sorted(re.findall(r"alertname = (\w+)", text)) for text in incidents.values()) == [PAGES] * 2
    )


def test_the_watchdog_goes_to_the_dead_mans_switch_alone(sent):
    assert names_sent(sent["dead-mans-switch"]) == {"RagWatchdog"}
    assert not names_sent(sent["webhook"])
