"""The deployment files, as far as they can be checked without containers."""

import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from dev.stack.servers import DEPLOY, ROOT
from grafana import generate
from monitor.cli import main
from monitor.config import load_settings
from tests.brokers import require

COMPOSE = DEPLOY / "compose"
SERVICES = yaml.safe_load((COMPOSE / "compose.yml").read_text())["services"]
UNIT = DEPLOY / "systemd" / "rag-monitor.service"
MANIFESTS = {"daemon": "daemon/daemon.yml", "workers": "workers/workers.yml"}


def parse_command(name, *arguments):
    """Raises for a command or a flag that does not exist."""
    main.get_command(None, name).make_context(name, list(arguments))


def test_the_dashboards_are_current():
    written = {file.name: file.read_text() for file in generate.FOLDER.iterdir()}
    assert written == generate.render(), "run `make dashboards`"


def test_every_metric_that_a_rule_or_a_dashboard_reads_is_documented():
    files = [DEPLOY / "prometheus" / "rules" / "alerts.yml", *generate.FOLDER.iterdir()]
    read = {
        name.removesuffix("_bucket").removesuffix("_count")
        for file in files
        for name in re.findall(r"rag_\w+", file.read_text())
    }
    assert read - set(re.findall(r"rag_\w+", (ROOT / "docs/reference/metrics.md").read_text())) == set()


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_is_valid_and_fits_the_program(name, monkeypatch):
    file = DEPLOY / "kubernetes" / MANIFESTS[name]
    service, workload = yaml.safe_load_all(file.read_text())
    for resource in (service, workload):
        kubernetes_validate.validate(resource, "1.33", strict=True)
    pod = workload["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    parse_command(*container["args"])

    image = dict(re.findall(r"(RAG_MONITOR_\w+)=(\S+)", (ROOT / "Dockerfile").read_text()))
    for variable, value in (
        image | {each["name"]: each["value"] for each in container.get("env", [])}
    ).items():
        monkeypatch.setenv(variable, value)
    settings = load_settings(file.with_name("config.toml"))
    listen = settings.web.listen if name == "daemon" else settings.worker.listen
    assert listen == f"0.0.0.0:{container['ports'][0]['containerPort']}"


@pytest.mark.parametrize("folder", [".", "deploy/kubernetes/daemon", "deploy/kubernetes/workers"])
def test_the_api_answers_at_its_services_names(folder):
    """Compose mounts the repository's own config.toml."""
    in_a_cluster = ["rag-monitor.default", "rag-monitor.rag.svc", "rag-monitor.rag.svc.cluster.local"]
    allowed = load_settings(ROOT / folder / "config.toml").web.allowed_hosts
    for host in ["rag-monitor", *(in_a_cluster if folder != "." else ())]:
        assert any(fnmatchcase(host, each) for each in allowed), host


def test_the_image_is_built_from_files_that_exist_and_are_not_ignored():
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    copied = set(" ".join(copies).split())
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert [name for name in copied if not (ROOT / name).exists()] == []


def test_compose_mounts_files_that_exist_and_publishes_on_loopback_alone():
    mounts = [volume.split(":")[0] for service in SERVICES.values() for volume in service.get("volumes", [])]
    assert [path for path in mounts if path.startswith(".") and not (COMPOSE / path).exists()] == []
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}


def test_compose_gives_prometheus_the_tested_configuration_with_its_own_names():
    text = (COMPOSE / "prometheus.yml").read_text()
    for name in ("alertmanager", "rag-monitor"):
        (published,) = SERVICES[name]["ports"]
        text = text.replace(f'"{name}:{published.split(":")[2]}"', f'"{published.rpartition(":")[0]}"')
    assert yaml.safe_load(text) == yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())


def test_compose_mounts_the_dashboards_where_grafana_looks():
    provisioning = ROOT / "grafana" / "provisioning" / "dashboards" / "rag-monitor.yml"
    (provider,) = yaml.safe_load(provisioning.read_text())["providers"]
    assert f"../../grafana/dashboards:{provider['options']['path']}:ro" in SERVICES["grafana"]["volumes"]


def test_systemd_accepts_the_unit(tmp_path):
    require("systemd-analyze")
    (tmp_path / "config.toml").touch()
    text = UNIT.read_text().replace("/opt/rag-monitor/bin", str(Path(sys.executable).parent))
    text = text.replace("/etc/rag-monitor", str(tmp_path))
    (tmp_path / UNIT.name).write_text(text)
    result = subprocess.run(
        ["systemd-analyze", "verify", tmp_path / UNIT.name], capture_output=True, text=True
    )
    # An unknown key is only a warning.
    assert (result.returncode, [line for line in result.stderr.splitlines() if UNIT.name in line]) == (0, [])
    parse_command(*shlex.split(re.search(r"ExecStart=(.*)", text)[1])[1:])
