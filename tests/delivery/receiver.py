"""Stands on loopback where a chat, Langfuse or a collector would be."""

import json
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.client import HTTPMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple


class Reply(NamedTuple):
    status: int = 200
    body: bytes = b""
    headers: tuple = ()


class Request(NamedTuple):
    path: str
    headers: HTTPMessage
    body: bytes
    status: int
    at: float

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Receiver:
    script: list  # The first replies.
    usual: Reply
    url: str = ""
    requests: list = field(default_factory=list)

    @property
    def taken(self):
        return [each for each in self.requests if each.status < 300]

    def at(self, path):
        return [each for each in self.taken if each.path == path]


@contextmanager
def receiver(*script, usual=Reply()):  # noqa: B008
    found = Receiver(list(script), usual)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            reply = found.script.pop(0) if found.script else found.usual
            found.requests.append(Request(self.path, self.headers, body, reply.status, time.monotonic()))
            self.send_response(reply.status)
            for header in reply.headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.body)

        def log_message(self, *_):
            """Keeps requests off stderr."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        found.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield found
        finally:
            server.shutdown()
