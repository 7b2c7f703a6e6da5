"""The demo's stand-ins for Kafka and for the people who label."""

import asyncio
import json
from collections import deque

from sqlite_utils import Database

from monitor.config import Settings
from monitor.demo.story import APP, Story
from monitor.labels.messages import labels_in
from monitor.labels.record import next_requests, record_labels
from monitor.sources.source import Chunk, Record, Source

ANNOTATOR = "demo-script"
# Slow enough to watch, even on a GPU.
_EVENTS_A_SECOND = 40
_EVENTS_A_READ = 16
_LEFT_FOR_THE_VISITOR = 90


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
