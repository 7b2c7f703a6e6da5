"""An OpenAI-compatible server on loopback that answers as a test tells it to."""

import json
import threading
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from monitor.config import Settings
from monitor.evaluators.catalogue import open_evaluators

GRADES = {"reason": "Fine.", "correctness": 5, "completeness": 4, "groundedness": 3, "relevance": 0}
GOOD = {"context_relevance": "good", "answer_faithfulness": "good", "answer_relevance": "good"}
USAGE = {"prompt_tokens": 100, "completion_tokens": 20}


@dataclass
class Raw:
    status: int | None = 200  # None hangs up.
    body: object = ""
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


def verdict(reason="Fine.", unsupported=(), **verdicts):
    return {"reason": reason, "unsupported": unsupported, "verdicts": GOOD | verdicts}


def says(content, *, finish="stop", logprobs=None, usage=USAGE, delay=0.0):
    text = json.dumps(content) if isinstance(content, dict) else content
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    if logprobs:
        choice["logprobs"] = {"content": logprobs}
    return Raw(body={"choices": [choice], "usage": usage}, delay=delay)


class ScriptedServer(ThreadingHTTPServer):
    """Plays `script` in order, then asks `answer` about each prompt."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = []
        self.answer = lambda prompt: GRADES
        self.models = ["judge"]
        self.route = "/v1/chat/completions"
        self.requests, self.headers, self.times = [], [], []
        self.in_flight = self.most_in_flight = 0
        self.lock = threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def settings(self, path=None, **evaluators):
        store = {"path": path} if path else {}
        given = {"endpoint": self.url, "model": "judge"} | evaluators
        return Settings.model_validate({"evaluators": given, "store": store})

    @asynccontextmanager
    async def evaluator(self, name, steps=None, **evaluators):
        async with open_evaluators(
            [name], self.settings(**evaluators), {} if steps is None else steps
        ) as bench:
            yield bench.evaluators[0]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(Raw(body={"data": [{"id": name} for name in self.server.models]}))

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(request)
            server.headers.append(self.headers)
            server.times.append(time.monotonic())
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            reply = (
                server.script.pop(0) if server.script else server.answer(request["messages"][-1]["content"])
            )
        reply = reply if isinstance(reply, Raw) else says(reply)
        time.sleep(reply.delay)
        with server.lock:
            server.in_flight -= 1
        self._send(reply if self.path == server.route else Raw(404))

    def _send(self, reply):
        if reply.status is None:
            return
        body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass
