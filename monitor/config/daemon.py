"""Settings of the daemon and the worker: source, queue, sampling, store, HTTP listener and delivery."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from monitor.config.base import Duration, PlainUrl, Section, accepted_by, matching, seconds

TOKENS_VARIABLE = "RAG_MONITOR_TOKENS"
NOTIFY_VARIABLE = "RAG_MONITOR_NOTIFY_URL"
ADDRESS_FILE_VARIABLE = "RAG_MONITOR_ADDRESS_FILE"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65_535:
        raise ValueError(f"{address!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


Address = Annotated[str, accepted_by(split_address)]
_HostName = Annotated[
    str,
    AfterValidator(str.lower),
    matching(
        r"\*|(\*\.)?[a-z0-9_-]+(\.[a-z0-9_-]+)*", "a bare name such as example.org, with no scheme or port"
    ),
]
_Site = Annotated[
    str,
    matching(r"https?://[\w.:\[\]-]+/?", "a URL with no path, such as https://rag.example.org"),
    AfterValidator(lambda url: url.removesuffix("/")),
]
_TraceUrl = Annotated[str, matching(r"https?://[^/\s{]+/.*\{trace_id\}.*", "a URL that holds {trace_id}")]


class SourceSettings(Section):
    """Where events come from."""

    url: str | None = Field(default=None, examples=["kafka://127.0.0.1:9092/rag-events"])
    """kafka://HOST:PORT[,HOST:PORT]/TOPIC[,TOPIC], the path of a JSONL file to follow, or "-" for stdin."""

    apps: dict[str, str] = Field(default={}, examples=[{"rag-events": "support"}])
    """Topic to app, for events that name no `app` of their own. Other topics feed the app "default"."""

    labels_topic: str | None = Field(default=None, examples=["rag-labels"])
    """A topic on the same cluster that carries people's labels. It is read from its beginning."""

    max_apps: int = Field(default=50, ge=1)
    """Events of further apps are rejected, as each app has its own metrics and analysis."""

    trace_timeout: Duration = "1m"
    """How long the spans of an OpenTelemetry trace wait for the rest."""

    rotation_grace: Duration = "5m"
    """A rotated log is followed until it is quiet for this long, as a writer may still have it open."""

    since: str = "7d"
    """Where a new database starts in Kafka: "earliest", "latest" or how long ago. A file is read whole,
    unless this is "latest". Stored positions always win."""

    @field_validator("since")
    @classmethod
    def _known_start(cls, since: str) -> str:
        if since not in ("earliest", "latest"):
            try:
                seconds(since)
            except ValueError:
                raise ValueError(f"{since!r} is not earliest, latest or a duration such as 7d") from None
        return since


class KafkaSettings(Section):
    """Reaching the broker. Secrets come from the environment alone: RAG_MONITOR_KAFKA_USERNAME,
    RAG_MONITOR_KAFKA_PASSWORD and, for an encrypted key file, RAG_MONITOR_KAFKA_KEY_PASSWORD.
    With `token_url` they are RAG_MONITOR_KAFKA_CLIENT_ID and RAG_MONITOR_KAFKA_CLIENT_SECRET."""

    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    """PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL."""

    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] = "PLAIN"
    """PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, or OAUTHBEARER with `token_url` or `token_provider`."""

    token_url: PlainUrl | None = Field(default=None, examples=["https://login.example.org/oauth2/token"])
    """The OAuth server that gives tokens for client credentials."""

    token_parameters: dict[str, str] = Field(default={}, examples=[{"scope": "kafka"}])
    """What else that server wants in the request, such as a scope or an audience."""

    token_provider: str | None = Field(default=None, examples=["msk_login:token"])
    """MODULE:FUNCTION of your own that returns a token, in place of `token_url`."""

    sasl_extensions: dict[str, str] = Field(default={}, examples=[{"logicalCluster": "lkc-abc123"}])
    """Sent to the broker with the token."""

    ca_file: Path | None = Field(default=None, examples=["ca.pem"])
    """The authority that signed the broker's certificate. Left out, the system's authorities."""

    cert_file: Path | None = Field(default=None, examples=["client.pem"])
    """The client's certificate, for mutual TLS."""

    key_file: Path | None = Field(default=None, examples=["client.key"])
    """The key of that certificate, unless it is in the same file."""

    refresh: Duration = "10s"
    """How often to look for new partitions."""

    max_idle: Duration = "3m"
    """An idle connection is closed, and metadata read anew, after this. Azure drops one that idles for 4m."""


class QueueSettings(Section):
    """Events that are stored and wait for the judges."""

    capacity: int = Field(default=10_000, ge=1)
    """Sources pause while this many wait."""

    batch_size: int = Field(default=32, ge=1)
    """Events handed to the judges at once."""

    flush_after: Duration = "1s"
    """How long a batch that is not full waits for more."""


class SamplingSettings(Section):
    """When traffic outruns the judges, they score a random sample, and estimates are weighted to match."""

    enabled: bool = True
    """Off, every event is scored and the lag may grow without bound. `run --once` never samples."""

    max_delay: Duration = "10s"
    """Under overload, the most work that may wait for the judges, unless two batches take longer."""

    catch_up: Duration = "30m"
    """The time in which to get through a backlog. One that needs longer is sampled."""


class StoreSettings(Section):
    """The SQLite database. Ages count from when a record was stored."""

    path: Path = Path("rag-monitor.db")
    """Keep it on a local disk: SQLite's write-ahead log does not work over a network file system."""

    keep_events: Duration = "30d"
    """After this, events go with their scores. Labelled events stay. So do a baseline's, but only a
    sample of `judges.rescore_events` keeps its texts."""

    keep_text: Duration | None = Field(default=None, examples=["7d"])
    """After this, the texts of unlabelled events and of rejected records go, and the scores stay.
    Left out, texts stay as long as their events."""

    store_text: bool = True
    """Off, an event's texts are erased as it is scored. They can then be neither read nor labelled here."""

    keep_rejects: int = Field(default=100_000, ge=1)
    """The most rejected records to keep. The oldest go first, and are still counted."""


class WebSettings(Section):
    """The web page, the API and /metrics. Off loopback, the first two need tokens: NAME:ROLE:SECRET,
    separated by commas, in RAG_MONITOR_TOKENS or in `tokens_file`."""

    listen: Address = "127.0.0.1:9464"
    """HOST:PORT. Port 0 takes a free one, and the log names it."""

    tokens_file: Path | None = Field(default=None, examples=["/etc/rag-monitor/tokens"])
    """One token a line. Once there is any token, every caller needs one, on loopback too."""

    personal_tokens: tuple[str, ...] = Field(default=(), examples=[["on-call", "*@example.org"]])
    """Names of tokens that are one person's, with "*" as a wildcard. Other labellers are asked their name."""

    allowed_hosts: tuple[_HostName, ...] = ("rag-monitor",)
    """Names that the page and the API answer to, beside localhost and IP addresses. "*." is a wildcard.
    The default is the service's name in Compose and Kubernetes."""

    public_url: _Site | None = Field(default=None, examples=["https://rag.example.org"])
    """Where people reach the page, for links in the chat. Its name is allowed too. Left out, `listen`."""

    trace_url: _TraceUrl | None = Field(
        default=None, examples=["https://cloud.langfuse.com/project/PROJECT/traces/{trace_id}"]
    )
    """With this, each answer that has a trace id links to its trace."""


class DeliverySettings(Section):
    """What `run` sends out. The addresses are secrets, so they come from the environment alone.
    Incidents go to the Slack or Mattermost webhook in RAG_MONITOR_NOTIFY_URL. Scores go to
    RAG_MONITOR_LANGFUSE_URL, with RAG_MONITOR_LANGFUSE_PUBLIC_KEY and RAG_MONITOR_LANGFUSE_SECRET_KEY,
    and to RAG_MONITOR_OTLP_URL, with any RAG_MONITOR_OTLP_HEADERS."""

    quote_text: bool = False
    """On, a post may quote a question or a metadata value, and a score the answer's unsupported sentences."""

    langfuse_lists: bool = True
    """Off, each score has a request of its own, for a self-hosted Langfuse that refuses a list."""


class WorkerSettings(Section):
    """`rag-monitor worker` scores the source in a consumer group, for one `run` to aggregate."""

    scores_topic: str = Field(default="rag-scores", pattern=r"^[A-Za-z0-9._-]+$")
    """Where workers publish, on the source's cluster. It must exist. A `run` that reads it loads no model."""

    compression: Literal["lz4", "gzip", "snappy", "zstd", "none"] = "lz4"
    """Of what workers publish: lz4, gzip, snappy, zstd or none. Azure Event Hubs needs gzip or none."""

    max_request_bytes: int = Field(default=64 << 20, ge=500_000)
    """An event whose report is larger before compression is rejected. Azure Event Hubs needs 1000000."""

    publish_timeout: Duration = "10s"
    """How long the broker may take to confirm a report, which is then sent again. Azure advises 60s."""

    group: str = Field(default="rag-monitor", min_length=1)
    """The consumer group. Its workers share the partitions."""

    listen: Address = "127.0.0.1:9465"
    """HOST:PORT of the worker's /metrics, /healthz and /readyz. Port 0 takes a free one."""

    session_timeout: Duration = "30s"
    """How long a worker that has died keeps its partitions. A slow batch does not count against it."""

    stall_timeout: Duration = "5m"
    """A worker that gets nowhere for this long exits, to be restarted. Judges that hang are restarted."""
