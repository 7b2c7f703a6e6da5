"""Stands on loopback where a webhook, a chat, PagerDuty, Langfuse or a collector would be."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import Any, NamedTuple


class Reply(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()


class Request(NamedTuple):
    path: str
    headers: Message
    body: bytes
    status: int
    at: float

    @property
    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(slots=True)
class Inbox:
    script: list[Reply]  # The first replies.
    usual: Reply
    url: str = ""
    requests: list[Request] = field(default_factory=list)

    @property
    def taken(self) -> list[Request]:
        return [each for each in self.requests if each.status < 300]

    @property
    def received(self) -> defaultdict[str, list[Any]]:
        """The JSON that was taken so far, by the path without its slash."""
        found = defaultdict(list)
        for each in self.taken:
            found[each.path.removeprefix("/")].append(each.json)
        return found

    def at(self, path: str) -> list[Request]:
        return [each for each in self.taken if each.path == path]


@contextmanager
def open_inbox(*script: Reply, usual: Reply | None = None) -> Iterator[Inbox]:
    inbox = Inbox(list(script), usual or Reply())

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = inbox.script.pop(0) if inbox.script else inbox.usual
            inbox.requests.append(Request(self.path, self.headers, body, reply.status, time.monotonic()))
            self.send_response(reply.status)
            for header in reply.headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

        def log_message(self, *_: object) -> None:
            """Keeps requests off stderr."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        inbox.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield inbox
        finally:
            server.shutdown()
