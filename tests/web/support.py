"""A client that follows no redirect, and traffic with a staged incident."""

import asyncio
import json
import random
import threading
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from urllib.parse import urlencode, urlsplit

import numpy as np
from bs4 import BeautifulSoup
from prometheus_client import CollectorRegistry

from dev.harness import daemon_settings, running
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE
from monitor.metrics.status import LiveStatus
from monitor.store.database import StoreThread
from monitor.web.application import build_application
from monitor.web.routes import Backend
from monitor.web.server import serving
from tests.fakes import make_event

START, HOUR = 1_700_006_400.0, 3_600
SUBJECTS = ("refund parcel", "warranty frame", "holiday hotel")
SECRETS = {role: f"{role}-secret-0123456789" for role in ("ingest", "label", "read", "admin")}
TOKENS = ",".join(f"{role}-1:{role}:{secret}" for role, secret in SECRETS.items())


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def page(self):
        return BeautifulSoup(self.text, "html.parser")

    @property
    def words(self):
        return " ".join(self.page.main.get_text().split())


class Client:
    def __init__(self, url):
        self.url = url

    def request(self, method, path, body=None, *, role=None, headers=()):
        bearer = {"Authorization": f"Bearer {SECRETS[role]}"} if role else {}
        with closing(HTTPConnection("127.0.0.1", urlsplit(self.url).port, timeout=60)) as connection:
            connection.request(method, path, body, bearer | dict(headers))
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read().decode())

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, body=b"", **options):
        return self.request("POST", path, body if isinstance(body, bytes) else json.dumps(body), **options)

    def submit(self, path, fields, headers=(), **options):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.request("POST", path, urlencode(fields), headers=form | dict(headers), **options)


@contextmanager
def site(db_path, judges=None, **sections):
    with running(daemon_settings(db_path, **sections), judges) as daemon:
        yield Client(daemon.url)


@contextmanager
def pages_alone(db_path, **sections):
    """The routes over a store that no daemon changes."""
    with closing(StoreThread(db_path, "web")) as store, asyncio.Runner() as runner:
        backend = Backend(
            daemon_settings(db_path, **sections), LiveStatus(), CollectorRegistry(), store, None
        )
        server, loop = AsyncExitStack(), runner.get_loop()
        url = runner.run(server.enter_async_context(serving(build_application(backend), "127.0.0.1:0")))
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield Client(url)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(server.aclose())


def traffic(count, start, hours, change=lambda fields, chance: None, subjects=SUBJECTS[:2]):
    """Healthy events on a few subjects. `change` may edit the fields of each."""
    chance, noise = random.Random(start), np.random.default_rng(int(start))
    for number in range(count):
        subject = chance.choice(subjects)
        fields = {
            "query": f"What about my {subject} {start:.0f}-{number}?",
            "timestamp": start + hours * HOUR * number / count,
            "variant": "v1",
            "metadata": {
                "tenant": chance.choice(("north", "south", "east")),
                "embedding": (np.eye(16)[SUBJECTS.index(subject)] + 0.1 * noise.normal(size=16)).tolist(),
            },
            "scores": {
                name: chance.uniform(0.8, 1) if chance.random() < 0.95 else chance.uniform(0, 0.3)
                for name in (CONTEXT_RELEVANCE, ANSWER_FAITHFULNESS, ANSWER_RELEVANCE)
            },
        }
        change(fields, chance)
        yield make_event(**fields)


def bad_release(fields, chance):
    """Half of the traffic goes to v2, which makes things up."""
    if chance.random() < 0.5:
        fields["variant"] = "v2"
        if chance.random() < 0.8:
            fields["scores"][ANSWER_FAITHFULNESS] = chance.uniform(0, 0.2)
