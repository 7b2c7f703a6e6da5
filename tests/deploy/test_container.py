"""The image's health check, and the threads under a CPU limit."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from dev.harness import ROOT, daemon_settings, running
from monitor.cli import health, keep_to_cpu_limit


def health_check():
    command = json.loads(
        re.search(r"HEALTHCHECK.*?CMD (\[.*?\])", (ROOT / "Dockerfile").read_text(), re.S)[1]
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *command[1:]], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_the_health_check_follows_the_address_that_is_listened_on(db_path, monkeypatch):
    variable = re.search(r"(\w+)=/tmp/", (ROOT / "Dockerfile").read_text())[1]
    monkeypatch.setenv(variable, "address")
    with running(daemon_settings(db_path)) as daemon:
        assert health_check().returncode == 0
    stopped = health_check()
    assert stopped.returncode == 1
    assert stopped.stderr.startswith(f"{daemon.url.removeprefix('http://')} does not answer")


def test_where_nothing_can_be_written_it_follows_the_settings(db_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_ADDRESS_FILE", "no/such/folder")
    with running(daemon_settings(db_path)) as daemon:
        Path("config.toml").write_text(f'[web]\nlisten = "0.0.0.0:{daemon.url.rpartition(":")[2]}"')
        assert health.problem() is None


V1 = "4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab\n0::/docker/ab"


@pytest.mark.parametrize(
    ("groups", "files", "threads"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, "2"),
        ("0::/", {"cpu.max": "50000 100000"}, "1"),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "9600000 100000"}, None),
        ("0::/pod/box", {"pod/cpu.max": "250000 100000", "pod/box/cpu.max": "max 100000"}, "3"),
        (V1, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, "4"),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        (None, {}, None),
    ],
)
def test_threads_follow_the_cpu_limit_on_a_host_of_64_cores(tmp_path, monkeypatch, groups, files, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "environ", {})
    written = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (written | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    keep_to_cpu_limit(tmp_path)
    assert os.environ.get("OMP_NUM_THREADS") == threads
    os.environ["OMP_NUM_THREADS"] = "7"
    keep_to_cpu_limit(tmp_path)
    assert os.environ["OMP_NUM_THREADS"] == "7"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
def test_the_limit_is_set_before_the_libraries_load(monkeypatch):
    script = """
import sys
from monitor import cli
assert "numpy" not in sys.modules
cli.cpu_limit = lambda root: 0.5
cli.main(["check"], standalone_mode=False)
import torch
assert torch.get_num_threads() == 1
"""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
