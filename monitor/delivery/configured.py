"""The destinations that the environment names."""

import os
import socket
from base64 import b64encode
from urllib.parse import unquote

from yarl import URL

from monitor.config import Settings
from monitor.config.daemon import NOTIFY_VARIABLE
from monitor.delivery.chat import Chat
from monitor.delivery.destination import Destination
from monitor.delivery.scores import Langfuse, Otlp
from monitor.errors import InputError

_LANGFUSE_KEYS = ("RAG_MONITOR_LANGFUSE_PUBLIC_KEY", "RAG_MONITOR_LANGFUSE_SECRET_KEY")
_OTLP_HEADERS = "RAG_MONITOR_OTLP_HEADERS"


def destinations(settings: Settings, listener: str | None = None) -> list[Destination]:
    """`listener` is the daemon's own address, once it has one."""
    found: list[Destination] = []
    if url := _url(NOTIFY_VARIABLE):
        found.append(Chat(url, settings, settings.web.public_url or _site(listener, settings)))
    if url := _url("RAG_MONITOR_LANGFUSE_URL", "/api/public/scores"):
        found.append(Langfuse(url.with_user(None), settings, _langfuse_headers()))
    if url := _url("RAG_MONITOR_OTLP_URL", "/v1/logs"):
        found.append(Otlp(url, settings, _otlp_headers()))
    return found


def _url(variable: str, path: str = "") -> URL | None:
    """Adds `path` unless the URL ends with it, as people give a service's address or the whole endpoint."""
    if not (text := os.environ.get(variable, "").strip()):
        return None
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"{variable} is not a URL that starts with https:// or http://")
    return (
        url.with_path(url.path.rstrip("/").removesuffix(path) + path).with_query(url.query) if path else url
    )


def _site(listener: str | None, settings: Settings) -> str:
    url = URL(listener or f"http://{settings.web.listen}")
    return str(url.with_host(socket.gethostname()) if url.host in ("0.0.0.0", "::") else url)


def _langfuse_headers() -> dict[str, str]:
    keys = [os.environ.get(name, "").strip() for name in _LANGFUSE_KEYS]
    if not all(keys):
        raise InputError(f"sending scores to Langfuse needs {' and '.join(_LANGFUSE_KEYS)}")
    return {"Authorization": f"Basic {b64encode(':'.join(keys).encode()).decode()}"}


def _otlp_headers() -> dict[str, str]:
    """In the form of OTEL_EXPORTER_OTLP_HEADERS."""
    headers = {}
    for pair in filter(str.strip, os.environ.get(_OTLP_HEADERS, "").split(",")):
        name, _, value = (unquote(each).strip() for each in pair.partition("="))
        if not (name and value and (name + value).isprintable()) or " " in name:
            raise InputError(f"{_OTLP_HEADERS} is not NAME=VALUE, separated by commas")
        headers[name] = value
    return headers
