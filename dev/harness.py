"""A running daemon, on a thread or as a process, and the means to watch it."""

import asyncio
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from monitor.config import Settings
from monitor.daemon.daemon import Daemon
from monitor.store import scores
from monitor.store.database import open_database
from monitor.store.intake import counts
from tests.fakes import FakeJudges

ROOT = Path(__file__).parents[1]


def eventually(condition, timeout=90):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def record(number, **fields):
    """One line's worth of JSON. A field given as None is left out."""
    event = {
        "id": f"e{number}",
        "query": f"How long do I have to return order {number}?",
        "contexts": [f"Order {number} can be returned within 30 days."],
        "answer": "You have 30 days.",
    }
    return json.dumps({name: value for name, value in (event | fields).items() if value is not None}).encode()


def lines(records):
    return b"".join(each + b"\n" for each in records)


def daemon_settings(db_path, url=None, **sections):
    defaults = {
        "store": {"path": db_path},
        "source": {"url": url and str(url)},
        "web": {"listen": "127.0.0.1:0"},
        "queue": {"flush_after": "50ms"},
    }
    return Settings.model_validate(
        {name: defaults.get(name, {}) | sections.get(name, {}) for name in {*defaults, *sections}}
    )


def loader(judges=None):
    judges = judges or FakeJudges()

    def load(db, settings):
        scores.activate(db, judges.versions, time.time())
        return judges

    return load


def totals(db_path):
    with closing(open_database(db_path)) as db:
        return counts.totals(db)


def run_once(settings, judges=None):
    asyncio.run(Daemon(settings, loader(judges), once=True, listen=False, deliver=True).run())
    return totals(settings.store.path)


class Endpoints:
    def __init__(self, url):
        self.url = url

    def get(self, path):
        try:
            response = urlopen(self.url + path, timeout=30)
        except HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def metric(self, name, **labels):
        """The sum of the samples with these labels, or None if there are none."""
        found = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(found) if found else None


@contextmanager
def running(settings, judges=None):
    """A daemon on a thread of this process. Leaving stops it, and raises what it failed with."""
    daemon = Daemon(settings, loader(judges), deliver=True)
    with ThreadPoolExecutor(1) as pool, closing(asyncio.new_event_loop()) as loop:
        done = pool.submit(loop.run_until_complete, daemon.run())
        try:
            eventually(lambda: daemon.url or done.done())
            yield Endpoints(daemon.url)
        finally:
            loop.call_soon_threadsafe(daemon.control.stop.set)
            done.result()


@contextmanager
def process(*arguments, log, real_judges=False, environment=None, stdin=subprocess.DEVNULL):
    """`rag-monitor` as a process, whose output is added to the file `log`. Leaving kills it."""
    module = "monitor" if real_judges else "tests.with_fake_judges"
    with log.open("ab") as output:
        child = subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(ROOT)} | (environment or {}),
            stdin=stdin,
            stdout=output,
            stderr=output,
        )
    with child:
        try:
            yield child
        finally:
            child.kill()


def endpoints_in(log):
    return Endpoints(eventually(lambda: re.findall(r"listening on (\S+)", log.read_text()))[-1])
