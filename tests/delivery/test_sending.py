"""The daemon and `check` against a webhook on loopback."""

import socket
import time
from pathlib import Path

import pytest

from dev.harness import daemon_settings, endpoints_in, eventually, lines, process, record, run_once
from dev.stack.inbox import Reply, open_inbox
from tests.web.support import HOUR, site

SECRET = "T000/B000/secret_part"
BUSY = Reply(429, b"rate_limited", (("Retry-After", "2"),))


def collapse(recovered=0):
    """Calm hours, and then a release that makes things up. `recovered` good events follow it."""
    now, calm, bad = time.time(), 900, 500
    for number in range(count := calm + bad + recovered):
        good = not calm <= number < calm + bad and number % 20
        yield record(
            number,
            timestamp=now - (count - number) * HOUR / 100,
            variant="v1" if number < calm else "<!channel>",
            scores={"answer_faithfulness": 0.95 if good else 0.05},
        )


@pytest.mark.slow
def test_a_collapse_is_posted_once_through_a_kill_a_429_and_a_500(db, db_path):
    Path("events").write_bytes(lines(collapse()))
    Path("config.toml").write_text('[analysis]\nstep = "30m"\n[drift]\nmax_age = "1s"\n')
    log = Path("log")
    with open_inbox(BUSY, usual=Reply(500, f"Cannot POST /{SECRET}".encode())) as chat:

        def daemon():
            flags = ("--source", "events", "--db", db_path, "--listen", "127.0.0.1:0")
            return process(
                "run", *flags, log=log, environment={"RAG_MONITOR_NOTIFY_URL": f"{chat.url}/{SECRET}"}
            )

        with daemon():  # Leaving sends SIGKILL.
            served = endpoints_in(log)
            error = {"destination": "chat", "error": "HTTP 500 Internal Server Error"}
            eventually(lambda: served.metric("rag_delivery_last_error_timestamp_seconds", **error))
            assert served.metric("rag_delivery_up", destination="chat") == 0
            assert served.metric("rag_records_total", outcome="scored") == 1_400
            shown = [served.get(path)[1] for path in ("/pipeline", "/v1/status", "/metrics")]
        assert chat.requests[1].at - chat.requests[0].at >= 2

        chat.usual = Reply(200, b"ok")
        with daemon():
            eventually(lambda: chat.taken)
            eventually(lambda: '"posts": 1' in db["state"].get("delivery.chat")["value"])

        # `--once` ends only when all that is due has been sent.
        environment = {"RAG_MONITOR_NOTIFY_URL": chat.url}
        with process(
            "run", "--once", "--source", "events", "--db", db_path, log=log, environment=environment
        ) as last:
            assert last.wait() == 0

    (post,) = chat.taken
    assert post.headers["Content-Type"] == "application/json"
    assert post.json["text"].startswith("Critical: in `default`, answer faithfulness fell at ")
    assert "The top suspect is `variant &lt;!channel&gt;`." in post.json["text"]
    assert all(error["error"] in each for each in shown)
    port = chat.url.rpartition(":")[2]
    assert not any(
        secret in each for each in (*shown, log.read_text()) for secret in ("secret_part", f":{port}")
    )


@pytest.mark.slow
@pytest.mark.parametrize(("recovered", "posts"), [(0, ["Critical"]), (1_200, [])])
def test_a_replay_posts_a_collapse_only_if_it_lasts(db, db_path, monkeypatch, recovered, posts):
    sections = {"analysis": {"step": "30m"}, "drift": {"max_age": "1s"}}
    Path("events").touch()
    with open_inbox() as chat:
        monkeypatch.setenv("RAG_MONITOR_NOTIFY_URL", chat.url)
        run_once(daemon_settings(db_path, "events", **sections))  # From here on, the chat reads the outbox.
        Path("events").write_bytes(lines(collapse(recovered)))
        run_once(daemon_settings(db_path, "events", **sections))
    assert db["alerts"].count_where("name = 'RagQualityCollapsed'")
    assert [each.json["text"].partition(":")[0] for each in chat.requests] == posts


def test_a_destination_that_never_answers_does_not_hold_up_scoring(db, db_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        monkeypatch.setenv("RAG_MONITOR_OTLP_URL", f"http://127.0.0.1:{mute.getsockname()[1]}")
        with site(db_path) as client:
            client.post("/v1/events", record(1))
            with mute.accept()[0]:
                client.post("/v1/events", record(2))
                eventually(lambda: db["scores"].count == 6)
                assert client.get("/readyz").status == 200
                assert "Scores over OTLP Nothing delivered" in client.get("/pipeline").words
                mute.close()
    assert db["unsent_scores"].count == 6


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        (Reply(200, b"ok"), 0, "The chat took a test message"),
        (Reply(410, b"channel_is_archived"), 3, "HTTP 410 Gone: channel_is_archived"),
        (Reply(400, f'{{"message": "Failed for incoming webhook {SECRET}"}}'.encode()), 3, "HTTP 400"),
        (Reply(302, headers=(("Location", "/sign-in"),)), 3, "HTTP 302"),
    ],
)
def test_check_posts_a_test_message_when_asked(cli, monkeypatch, reply, code, said):
    monkeypatch.setenv("RAG_MONITOR_WEB__PUBLIC_URL", "https://rag.example.org/")
    with open_inbox(usual=reply) as chat:
        monkeypatch.setenv("RAG_MONITOR_NOTIFY_URL", f"{chat.url}/{SECRET}")
        assert "would send to: chat" in cli("check").stdout
        done = cli("check", "--notify")
    (request,) = chat.requests
    assert request.json["text"].endswith("<https://rag.example.org/|Open its page>")
    assert (done.exit_code, said in done.output, "secret_part" in done.output) == (code, True, False)


def test_a_refused_connection_is_told_without_its_address(cli, monkeypatch):
    with socket.socket() as unopened:
        unopened.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAG_MONITOR_NOTIFY_URL", f"http://127.0.0.1:{unopened.getsockname()[1]}/{SECRET}")
        done = cli("check", "--notify")
    assert done.stderr.endswith("the connection failed: connection refused\n")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({}, "needs the webhook's URL"),
        ({"NOTIFY_URL": SECRET}, "RAG_MONITOR_NOTIFY_URL is not a URL"),
        ({"NOTIFY_URL": f"http://[{SECRET}"}, "RAG_MONITOR_NOTIFY_URL is not a URL"),
        ({"LANGFUSE_URL": "http://127.0.0.1"}, "RAG_MONITOR_LANGFUSE_SECRET_KEY"),
        ({"OTLP_URL": "http://127.0.0.1", "OTLP_HEADERS": f"Authorization: {SECRET}"}, "NAME=VALUE"),
        ({"WEB__TRACE_URL": "javascript:alert({trace_id})"}, "web.trace_url"),
        ({"WEB__TRACE_URL": "https://example.org/traces"}, "{trace_id}"),
    ],
)
def test_a_bad_setting_is_named_and_its_secret_is_not(cli, monkeypatch, variables, cause):
    for name, value in variables.items():
        monkeypatch.setenv(f"RAG_MONITOR_{name}", value)
    done = cli("check", "--notify")
    assert (done.exit_code, cause in done.stderr, "secret_part" in done.output) == (2, True, False)
