import os
import sys
from unittest.mock import patch

import pytest
from click.testing import CliRunner

from monitor.cli import main
from monitor.store.database import open_database
from monitor.times import clock
from tests.fakes import FakeTime

pytest_plugins = ["tests.brokers"]


def pytest_ignore_collect(collection_path, config):
    """A quick run does not even import the files that are slow throughout, as most of them load torch."""
    if config.option.markexpr == "not slow" and collection_path.suffix == ".py":
        return b"\npytestmark = pytest.mark.slow" in collection_path.read_bytes() or None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _away_from_the_users_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in list(os.environ):
        if variable.startswith("RAG_MONITOR_"):
            monkeypatch.delenv(variable)


@pytest.fixture(autouse=True)
def _without_the_last_tests_judges():
    yield
    if scoring := sys.modules.get("monitor.scoring"):
        scoring.loaded_judges.cache_clear()


@pytest.fixture
def db_path(tmp_path):
    return tmp_path / "monitor.db"


@pytest.fixture
def db(db_path):
    database = open_database(db_path, create=True)
    yield database
    database.close()


@pytest.fixture
def cli():
    """Runs `rag-monitor` in this process. The result has `exit_code`, `stdout` and `stderr`."""
    return lambda *arguments, **options: CliRunner().invoke(main, list(map(str, arguments)), **options)


@pytest.fixture
def fake_time():
    with patch.dict(vars(clock)):
        yield FakeTime()
