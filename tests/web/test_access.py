import logging
import time

import pytest
from pydantic import ValidationError

from dev.harness import record
from monitor.config.daemon import WebSettings
from monitor.errors import InputError
from monitor.web.application import TABLES
from monitor.web.auth.access import Access
from monitor.web.auth.tokens import load_tokens, with_cookie
from tests.web.support import SECRETS, TOKENS, pages_alone, site

SECRET = "0123456789abcdef"
ROUTES = [(route.method, route.path) for table in TABLES for route in table.definitions]
OPEN = ("/sign-in", "/sign-out")
PROBES = ("/metrics", "/healthz")


def role_of(method, path):
    if path in ("/v1/events", "/v1/traces"):
        return "ingest"
    if path.startswith(("/label", "/v1/labels")):
        return "label"
    return "admin" if method == "POST" else "read"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "tokens").write_text(TOKENS)
    web = {"tokens_file": folder / "tokens", "allowed_hosts": ["rag.example.org", "*.apps.example.org"]}
    web["public_url"] = "https://Linked.example.org:8443"
    with site(folder / "monitor.db", web=web) as client:
        yield client


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    with site(tmp_path_factory.mktemp("local") / "monitor.db") as client:
        yield client


@pytest.mark.slow
@pytest.mark.parametrize(("method", "path"), [route for route in ROUTES if route[1] not in OPEN])
def test_each_route_needs_its_role_even_on_loopback(guarded, method, path):
    wrong = {"Authorization": f"Bearer {SECRET}"}
    assert guarded.request(method, path).status == guarded.request(method, path, headers=wrong).status == 401
    admitted = {
        role for role in SECRETS if guarded.request(method, path, role=role).status in (200, 303, 400, 415)
    }
    assert admitted == {role_of(method, path), "admin"} | ({"label"} if path == "/" else set())


def test_a_labeller_is_led_to_the_queue_and_offered_nothing_else(guarded):
    assert guarded.get("/?app=shop", role="label").headers["Location"] == "/label?app=shop"
    assert [link.text for link in guarded.get("/label", role="label").page.nav("a")] == ["Label"]


def test_probes_need_no_token_and_answer_to_any_host(guarded, local):
    for client in (guarded, local):
        assert [client.get(path, headers={"Host": "other.example"}).status for path in PROBES] == [200, 200]
        assert client.get("/readyz", headers={"Host": "other.example"}).status in (200, 503)


def test_a_browser_signs_in_and_lands_where_the_pager_pointed(guarded):
    wanted = "/alert?app=a%26b&name=RagQueryDrift"
    form = guarded.get(wanted).page
    assert form.find(attrs={"name": "next"})["value"] == wanted
    assert guarded.submit("/sign-in", {"secret": "wröng", "next": wanted}).status == 401

    reply = guarded.submit("/sign-in", {"secret": f"read-1:read:{SECRETS['read']}", "next": wanted})
    cookie = reply.headers["Set-Cookie"]
    assert reply.headers["Location"] == wanted
    assert "HttpOnly" in cookie
    assert SECRETS["read"] not in cookie
    session = {"Cookie": cookie.split(";")[0]}
    assert guarded.get(wanted, headers=session).status == 200
    assert guarded.get("/label", headers=session).status == 403
    assert "Max-Age=0" in guarded.post("/sign-out", headers=session).headers["Set-Cookie"]


def test_signing_out_ends_that_session_alone_and_for_good(db, db_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    with pages_alone(db_path) as client:
        replies = [client.submit("/sign-in", {"secret": SECRETS["read"]}) for _ in range(2)]
        sessions = [{"Cookie": reply.headers["Set-Cookie"].split(";")[0]} for reply in replies]
        client.post("/sign-out", headers=sessions[0])
        assert [client.get("/v1/status", headers=each).status for each in sessions] == [401, 200]
    with pages_alone(db_path) as restarted:
        assert [restarted.get("/v1/status", headers=each).status for each in sessions] == [401, 200]


def test_a_form_is_small(guarded):
    assert guarded.submit("/sign-in", {"secret": "x" * 40_000}).status == 413


def test_the_cookie_is_secure_behind_a_tls_proxy(guarded):
    proxied = {"Host": "rag.example.org", "Origin": "https://rag.example.org", "X-Forwarded-For": "192.0.2.1"}
    assert "Secure" in guarded.submit("/sign-in", {"secret": SECRETS["read"]}, proxied).headers["Set-Cookie"]


@pytest.mark.parametrize("wanted", ["https://other.example", "//other.example", "/\\other.example", "/\t/x"])
def test_signing_in_never_leads_to_another_site(guarded, wanted):
    assert guarded.submit("/sign-in", {"secret": SECRETS["read"], "next": wanted}).headers["Location"] == "/"


def test_a_cookie_ends_with_its_time_or_its_token(monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", TOKENS)
    first, *others = tokens = load_tokens(WebSettings())
    cookie = first.cookie("1000-ab")
    assert with_cookie(tokens, cookie, now=999) is first
    assert with_cookie(tokens, cookie, now=1_001) is None
    assert with_cookie(others, cookie, now=999) is None
    assert with_cookie(tokens, cookie.replace("1000-", f"{int(time.time()) + 99}-"), now=1_001) is None


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("RAG.example.org:8443", 200),
        ("a.apps.example.org", 200),
        ("localhost:9464", 200),
        ("[::1]:9464", 200),
        ("192.0.2.1", 200),
        ("rag.example.org.other.example", 403),
        ("localhost.other.example", 403),
        ("linked.example.org:8443", 200),
        ("[", 403),
    ],
)
def test_only_allowed_hosts_are_answered(guarded, host, status):
    reply = guarded.get("/v1/status", role="read", headers={"Host": host})
    assert reply.status == status
    assert ("web.allowed_hosts" in reply.text) == (status == 403)


@pytest.mark.parametrize(
    "headers", [{"Host": "other.example"}, {"X-Forwarded-For": "192.0.2.1"}, {"Forwarded": "for=192.0.2.1"}]
)
def test_without_tokens_neither_a_foreign_name_nor_a_proxy_gets_in(local, headers):
    assert local.get("/v1/status").status == 200
    reply = local.get("/v1/status", headers=headers)
    assert (reply.status, "RAG_MONITOR_TOKENS" in reply.json["error"]) == (403, True)


@pytest.mark.parametrize(
    ("listen", "off"),
    [("0.0.0.0:1", True), ("[::]:1", True), ("rag:1", True), ("[::1]:1", False), ("localhost:1", False)],
)
def test_off_loopback_the_routes_are_off_without_tokens(listen, off):
    assert Access(WebSettings(listen=listen), []).is_off == off


def test_routes_that_are_off_refuse_even_a_local_caller(db_path, monkeypatch, caplog):
    monkeypatch.setattr(Access, "is_off", True)
    with caplog.at_level(logging.WARNING), site(db_path) as client:
        assert {client.request(method, path).status for method, path in ROUTES} == {403}
        assert client.get("/metrics").status == 200
    assert "RAG_MONITOR_TOKENS" in caplog.text


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "empty"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ],
)
def test_another_site_can_neither_read_nor_post(local, headers):
    assert local.get("/v1/status", headers=headers).status == 403
    assert local.post("/v1/events", record(1), headers=headers).status == 403
    assert local.get("/v1/event?id=e1").status == 404


def test_a_link_from_another_site_opens_but_its_form_does_not_post(local):
    navigation = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert local.get("/alert?name=RagMonitorDown", headers=navigation).status == 200
    assert local.submit("/label/undo", {}, navigation).status == 403
    assert local.submit("/label/undo", {}, {"Origin": local.url}).status == 200


@pytest.mark.parametrize("path", ["/", "/v1/status", "/nowhere"])
def test_answers_carry_a_strict_policy_and_are_not_cached(local, path):
    headers = local.get(path).headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


def test_an_unexpected_error_logs_no_text(local, monkeypatch, caplog):
    def fail(db, app):
        raise ValueError("pri" + "vate")

    monkeypatch.setattr("monitor.web.views.pipeline._latest_rejects", fail)
    reply = local.get("/v1/status?private")
    assert reply.status == 500
    assert "unexpected ValueError in /v1/status" in caplog.text
    assert "private" not in caplog.text + reply.text


def test_tokens_come_from_the_environment_and_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", f" a:read+label:{SECRET}:1 , ")
    (tmp_path / "tokens").write_bytes(f"\ufeff# on call, too\r\n\r\nb:admin:{SECRET}\r\n".encode())
    first, second = load_tokens(WebSettings(tokens_file=tmp_path / "tokens"))
    assert (first.secret, first.may("label"), first.may("ingest")) == (f"{SECRET}:1", True, False)
    assert (second.name, second.may("ingest")) == ("b", True)
    assert SECRET not in repr(first)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        (SECRET, "not NAME:ROLE:SECRET"),
        (f"a:{SECRET}:admin", "unknown role"),
        (f"a/b:read:{SECRET}", "needs a name"),
        ("a:read:short", "16 or more"),
        (f"a:read:{SECRET} b:read:{SECRET}1", "no space"),
        (f"a:read:{SECRET},b:admin:{SECRET}", "same secret"),
    ],
)
def test_a_bad_token_is_explained_and_never_quoted(monkeypatch, tokens, cause):
    monkeypatch.setenv("RAG_MONITOR_TOKENS", tokens)
    with pytest.raises(InputError, match=cause) as raised:
        load_tokens(WebSettings())
    assert SECRET not in str(raised.value)


def test_a_missing_or_empty_tokens_file_is_an_error(tmp_path):
    settings = WebSettings(tokens_file=tmp_path / "tokens")
    with pytest.raises(InputError, match="cannot read"):
        load_tokens(settings)
    settings.tokens_file.write_text("# none yet\n")
    with pytest.raises(InputError, match="holds no token"):
        load_tokens(settings)


@pytest.mark.parametrize("host", ["https://rag.example.org", "rag.example.org:443", "rag*"])
def test_an_allowed_host_is_a_bare_name(host):
    with pytest.raises(ValidationError, match="bare name"):
        WebSettings(allowed_hosts=[host])
