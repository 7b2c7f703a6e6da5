"""Runs the real daemon on the story."""

import time
from contextlib import closing
from pathlib import Path

from rich.console import Console

from monitor.config import Settings
from monitor.daemon.daemon import Daemon
from monitor.demo.cast import StorySource, label_the_queue
from monitor.demo.narrator import WINDOW, Narrator
from monitor.demo.story import EVENTS_AN_HOUR, tell
from monitor.store.threaded import StoreThread

_POLL_SECONDS = 0.25
_LABELLED_SHARE = 0.25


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
