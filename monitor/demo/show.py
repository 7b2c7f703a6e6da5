"""Runs the real daemon on the story, with stand-ins for Kafka and for the people who label."""

import asyncio
import json
import time
from collections import deque
from contextlib import closing
from pathlib import Path

from rich.console import Console
from sqlite_utils import Database

from monitor.config import Settings
from monitor.daemon.daemon import Daemon
from monitor.demo.narrator import WINDOW, Narrator
from monitor.demo.story import APP, EVENTS_AN_HOUR, Story, tell
from monitor.labels.messages import labels_in
from monitor.labels.record import next_requests, record_labels
from monitor.sources.source import Chunk, Record, Source
from monitor.store.database import StoreThread

_POLL_SECONDS = 0.25
_LABELLED_SHARE = 0.25
ANNOTATOR = "demo-script"
# Slow enough to watch, even on a GPU.
_EVENTS_A_SECOND = 40
_EVENTS_A_READ = 16
_LEFT_FOR_THE_VISITOR = 90


def demo_settings(own: Settings, database: Path) -> Settings:
    """The user's models and listener, with an analysis scaled to a short story."""
    return Settings.model_validate(
        {
            "judges": own.judges,
            "web": own.web,
            "store": {"path": database},
            "queue": {"capacity": 2 * own.queue.batch_size, "flush_after": "200ms"},
            "sampling": {"enabled": False},
            "analysis": {"windows": ("1h", WINDOW, "24h"), "segment_by": ("topic",)},
            "drift": {"window_size": 250},
            "labels": {"daily_budget": _LABELLED_SHARE * EVENTS_AN_HOUR * 24, "boost": 2, "overlap": 0},
        }
    )


def show(settings: Settings, *, stay: bool) -> None:
    story = tell(end=time.time())
    daemon = Daemon(settings, source=StorySource(story))
    control, status, console = daemon.control, daemon.control.status, Console(highlight=False, soft_wrap=True)

    async def narrate() -> None:
        console.print(
            "Tarnwick Cycles is a fictional shop. Its answers are generated, so the truth is known."
        )
        console.print("A script plays the people who label the random sample that the daemon draws.")
        console.print(f'The judges are those of judges.profile = "{settings.judges.profile}".')
        console.print(f"Watch it at [bold]{daemon.url}[/]\n")
        narrator = Narrator(story)
        with closing(StoreThread(settings.store.path, "demo")) as store:
            while control.running:
                await store.run(label_the_queue, settings, story)
                if status.snapshot and (now := status.watermark):
                    for line in await store.run(narrator.news, status.snapshot, now):
                        console.print(line)
                    if now >= story.records[-1]["timestamp"]:
                        end()
                        return
                await control.pause(_POLL_SECONDS)

    def end() -> None:
        console.print(f"\nThe end, after {len(story.records):,} events.")
        if stay:
            console.print(f"The knowledge gap and the bad article are at {daemon.url}/documents")
            console.print(
                f"See the alerts and the worst answers, or label some, at {daemon.url}. Ctrl-C stops."
            )
        else:
            control.stop.set()

    control.run_until_signalled(daemon.run(narrate))


class StorySource(Source):
    def __init__(self, story: Story) -> None:
        self._records = deque(
            Record(raw=json.dumps(each).encode(), stream="demo", position=each["id"], id=each["id"])
            for each in story.records
        )

    async def read(self, limit: int) -> Chunk:
        due = [self._records.popleft() for _ in range(min(limit, _EVENTS_A_READ, len(self._records)))]
        await asyncio.sleep(len(due) / _EVENTS_A_SECOND)
        self.exhausted = not self._records
        return Chunk(due)


def label_the_queue(db: Database, settings: Settings, story: Story) -> None:
    """Gives each drawn event the labels that it was built to have, except the story's last few."""
    truth = {record["id"]: record for record in story.records[:-_LEFT_FOR_THE_VISITOR]}
    drawn = next_requests(db, settings, ANNOTATOR, limit=None).values()
    labels = [
        label
        for event in drawn
        if event.id in truth
        for label in labels_in({"labels": truth[event.id]["labels"]}, APP, event.id, ANNOTATOR)
    ]
    if labels:
        record_labels(db, labels)
