"""A migration that is killed half way leaves the release's database as it was, and can be run again."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.released.release import FIRST, SECOND, recorded_outputs, unpack
from tests.released.test_stored import differences

pytestmark = pytest.mark.slow

# With a cache of one page, what the migration has done so far is on the disk when it dies.
KILLED_AT_A_STATEMENT = """
import os, pathlib, sys
from sqlite_utils import Database
from monitor.store.database import open_database

def execute(db, statement, *more, execute=Database.execute):
    done = execute(db, "PRAGMA cache_size = 1" if "cache_size" in statement else statement, *more)
    if sys.argv[2] in statement:
        os.kill(os.getpid(), 9)
    return done

Database.execute = execute
open_database(pathlib.Path(sys.argv[1]))
"""


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=lambda release: release.name)
def test_a_killed_migration_can_be_run_again(release, tmp_path, cli):
    path = unpack(tmp_path, release) / "rag-monitor.db"
    before = dump(path)
    for statement in ("DROP TABLE unversioned_rollups", "PRAGMA application_id ="):
        killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, path, statement], check=False)
        assert (killed.returncode, dump(path)) == (-signal.SIGKILL, before)
    then = json.loads(recorded_outputs(release)["report --json"])
    now = json.loads(cli("report", "--json").stdout)
    parts = ("counts", "estimates", "segments", "alerts", "alert_states", "baselines")
    assert [found for part in parts for found in differences(then[part], now[part])] == []
    assert [each for each in now["alerts"] if each["ended_at"] is None]
