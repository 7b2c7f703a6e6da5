"""Where records come from: Kafka, a file or stdin."""

import sys
from pathlib import Path

from monitor.config import Settings, seconds
from monitor.sources.file import FileSource
from monitor.sources.kafka import KafkaSource
from monitor.sources.source import Positions, Source
from monitor.sources.stdin import StdinSource
from monitor.sources.whole_file import WholeFileSource, is_read_whole


def open_source(settings: Settings, positions: Positions, *, once: bool) -> Source:
    """Opens the configured source. With `once`, it stops at its current end and fails rather than waits."""
    url = settings.source.url
    if not url:
        return Source()
    if url == "-":
        return StdinSource(sys.stdin.fileno())
    if "://" in url:
        return KafkaSource(url, settings, positions, once=once)
    if once and is_read_whole(Path(url), settings.events):
        return WholeFileSource(Path(url), settings.events, positions)
    latest, grace = settings.source.since == "latest", seconds(settings.source.rotation_grace)
    return FileSource(Path(url), positions, once=once, skip_existing=latest, grace=grace)
