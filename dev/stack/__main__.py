"""`make stack`: the demo's story through Kafka, the daemon, Prometheus and Alertmanager, until Ctrl-C."""

import itertools
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from dev.kafka import Broker, free_port
from dev.stack.inbox import Inbox, open_inbox
from dev.stack.servers import ALERTMANAGER, alertmanager, prometheus, server
from dev.stack.traffic import send_events, send_labels
from monitor.demo.show import ANNOTATOR
from monitor.demo.story import ACTS, APP, EVENTS_AN_HOUR, tell
from monitor.demo.traffic import generate

_EVENTS, _LABELS = "rag-events", "rag-labels"
_HOURS_A_BATCH = 4
_SECONDS_BETWEEN_LIVE_EVENTS = 5
_SETTINGS = """\
source = {{ url = "kafka://{broker}/{events}", labels_topic = "{labels}", since = "earliest" }}
store = {{ path = '{database}' }}
judges = {{ profile = "fast" }}
sampling = {{ enabled = false }}
analysis = {{ windows = ["1h", "12h", "24h"], segment_by = ["topic"] }}
drift = {{ window_size = 250 }}
labels = {{ daily_budget = 270, boost = 2, overlap = 0 }}
"""


def _batches() -> Iterator[tuple[list[dict[str, Any]], bool]]:
    """The story a few hours at a time, then live traffic for ever. Each says whether the script labels it."""
    story = tell(end=time.time())
    records = iter(story.records)
    for act in ACTS:
        print(f"\n{act.caption}", flush=True)
        for hour in range(0, act.hours, _HOURS_A_BATCH):
            hours = min(_HOURS_A_BATCH, act.hours - hour)
            yield list(itertools.islice(records, hours * EVENTS_AN_HOUR)), True
    print("\nThe story is over. Traffic goes on, for you to label.", flush=True)
    chance = random.Random()
    while True:
        yield [generate(chance, ACTS[-1].conditions) | {"app": APP}], False
        time.sleep(_SECONDS_BETWEEN_LIVE_EVENTS)


def _records_done(daemon_url: str) -> float:
    with urlopen(f"{daemon_url}/metrics", timeout=30) as response:
        families = text_string_to_metric_families(response.read().decode())
    return sum(
        sample.value for family in families if family.name == "rag_records" for sample in family.samples
    )


def _print_news(inbox: Inbox, statuses: dict[str, str]) -> None:
    while inbox.requests:
        request = inbox.requests.pop(0)
        for alert in request.json["alerts"] if request.path == "/webhook" else ():
            status, labels, annotations = alert["status"], alert["labels"], alert["annotations"]
            if statuses.get(alert["fingerprint"]) != status:
                statuses[alert["fingerprint"]] = status
                if status == "firing":
                    print(f"  {labels['severity']}: {annotations['summary']}\n    {annotations['page_url']}")
                else:
                    print(f"  resolved: {labels['alertname']} {labels.get('dimension', '')}")
    sys.stdout.flush()


def _run(stack: ExitStack) -> None:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rag-monitor-stack-")))
    print(f"Starting, with logs in {folder}. The first run downloads Kafka and the models.", flush=True)
    rag_monitor = [sys.executable, "-m", "monitor"]
    config, log, listen = folder / "config.toml", folder / "daemon.log", f"127.0.0.1:{free_port()}"
    broker = stack.enter_context(Broker(folder / "kafka"))
    broker.create_topic(_EVENTS, partitions=3)
    broker.create_topic(_LABELS)
    config.write_text(
        _SETTINGS.format(broker=broker.address, events=_EVENTS, labels=_LABELS, database=folder / "stack.db")
    )
    subprocess.run(
        [*rag_monitor, "judge", "fetch", "--config", config], check=True, stdout=subprocess.DEVNULL
    )
    daemon_url = f"http://{listen}"
    command = [*rag_monitor, "run", "--config", config, "--listen", listen]
    daemon = stack.enter_context(server(command, f"{daemon_url}/healthz", log))
    inbox = stack.enter_context(open_inbox())
    alertmanager_url = stack.enter_context(alertmanager(folder, inbox))
    prometheus_url = stack.enter_context(prometheus(folder, daemon_url, alertmanager_url))
    print(f"rag-monitor   {daemon_url}\nPrometheus    {prometheus_url}/alerts")
    print(f"Alertmanager  {alertmanager_url}\nKafka         kafka://{broker.address}/{_EVENTS}")
    print("What Alertmanager sends is printed here, and goes nowhere else. Ctrl-C stops it all.")

    sent = 0
    statuses: dict[str, str] = {}
    for records, labelled in _batches():
        if labelled:
            send_labels(broker, _LABELS, records, [ANNOTATOR])
        send_events(broker, _EVENTS, records)
        sent += len(records)
        done = False
        while not done:  # A backlog would hold the alerts back.
            time.sleep(1)
            if daemon.poll() is not None:
                raise RuntimeError(f"the daemon has stopped:\n{log.read_text()[-3000:]}")
            done = _records_done(daemon_url) >= sent
            _print_news(inbox, statuses)


if missing := [tool for tool in ("java", "mvn", "prometheus", ALERTMANAGER) if not shutil.which(tool)]:
    sys.exit(f"the stack needs Java, Maven, Prometheus and Alertmanager; not found: {', '.join(missing)}")
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.default_int_handler)
try:
    with suppress(KeyboardInterrupt), ExitStack() as everything:
        _run(everything)
except (RuntimeError, subprocess.CalledProcessError) as error:
    sys.exit(str(error))
