"""The demo's commentary: the story's acts, and the daemon's alerts and estimates."""

from collections.abc import Iterator

from sqlite_utils import Database

from monitor.analysis.drift.check import explain_drift
from monitor.analysis.snapshot import Snapshot
from monitor.demo.story import ACTS, APP, Story
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.times import HOUR

WINDOW = "8h"
_HOURS_BETWEEN_ESTIMATES = 4


class Narrator:
    def __init__(self, story: Story) -> None:
        self._story = story
        self._acts_told = 0
        self._estimate_due = 0.0
        self._told: set[tuple[int, bool]] = set()

    def news(self, db: Database, snapshot: Snapshot, now: float) -> list[str]:
        """Returns the lines not yet printed, in rich's markup and in the order of the story's time."""
        lines = [*self._acts(now), *self._alerts(db, snapshot, now), *self._estimate(snapshot, now)]
        lines.sort(key=lambda line: line[0])
        return [f"[dim]{self._clock(time)}[/]  {line}" for time, line in lines]

    def _clock(self, time: float) -> str:
        hours, minutes = divmod(int(time - self._story.act_starts[0]) // 60, 60)
        return f"day {hours // 24 + 1} {hours % 24:02}:{minutes:02}"

    def _acts(self, now: float) -> Iterator[tuple[float, str]]:
        for act, start in list(zip(ACTS, self._story.act_starts, strict=True))[self._acts_told :]:
            if start <= now:
                self._acts_told += 1
                yield start, f"[bold]{act.caption}[/]"

    def _alerts(self, db: Database, snapshot: Snapshot, now: float) -> Iterator[tuple[float, str]]:
        for alert in snapshot.alerts:
            if alert.started_at <= now and (alert.id, False) not in self._told:
                self._told.add((alert.id, False))
                colour = "red" if alert.severity == "critical" else "yellow"
                yield alert.started_at, f"[bold {colour}]{alert.severity} {alert.name}[/] {alert.description}"
                if alert.name == "RagQueryDrift":
                    yield from ((alert.started_at, line) for line in _topics(db))
            if alert.ended_at and alert.ended_at <= now and (alert.id, True) not in self._told:
                self._told.add((alert.id, True))
                yield alert.ended_at, f"[green]resolved {alert.name}[/] {alert.subject}"

    def _estimate(self, snapshot: Snapshot, now: float) -> Iterator[tuple[float, str]]:
        estimate = snapshot.estimate(APP, ANSWER_FAITHFULNESS, WINDOW)
        if not estimate or estimate.value is None or now < self._estimate_due:
            return
        self._estimate_due = now + _HOURS_BETWEEN_ESTIMATES * HOUR
        if estimate.low is None:
            found = f"judge's mean score {estimate.value:.2f}, too few labels yet"
        else:
            found = f"{estimate.value:.0%} ({estimate.low:.0%} to {estimate.high:.0%}), {estimate.basis}"
        drift = next((each for each in snapshot.drift if each.kl is not None), None)
        drifted = f"drift {drift.severity} (KL {drift.kl:.3f})" if drift else "drift not yet known"
        yield now, f"faithful, last {WINDOW}: {found}; truth {self._truth(*estimate.period):.0%}; {drifted}"

    def _truth(self, start: float, end: float) -> float:
        labels = [each["labels"] for each in self._story.records if start <= each["timestamp"] <= end]
        faithful = [each[ANSWER_FAITHFULNESS] for each in labels if ANSWER_FAITHFULNESS in each]
        return float(sum(faithful) / len(faithful))


def _topics(db: Database) -> Iterator[str]:
    for topic in explain_drift(db, APP)["topics"][:2]:
        keywords, example = ", ".join(topic["keywords"][:3]), topic["examples"][0]
        yield f'  {topic["share"]:.0%} of queries are about {keywords}, such as "{example}"'
