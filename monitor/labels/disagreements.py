"""The events on which people differ, and how far they agree."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from sqlite_utils import Database

from monitor.stats.agreement import Agreement, agreement
from monitor.store import labels
from monitor.store.labelling import comments
from monitor.store.labels import TIE, Vote


@dataclass(frozen=True, slots=True)
class Ballot:
    annotator: str
    value: int
    comment: str | None

    @property
    def signature(self) -> str:
        """How a form names the ruling that it was shown."""
        return f"{self.value} {self.annotator}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Dispute:
    dimension: str
    ballots: list[Ballot]
    ruling: Ballot | None
    outcome: int | None  # None for a tie that nobody has settled.


class Ballots:
    """The votes of one app that have two labels or more."""

    def __init__(self, db: Database, app: str, dimensions: Collection[str]) -> None:
        self._db = db
        self._votes = {
            name: [vote for vote in labels.votes(db, app, name) if len(vote.ballots) > 1]
            for name in dimensions
        }
        self._rows = {name: [dict(vote.ballots) for vote in votes] for name, votes in self._votes.items()}

    def agreements(self) -> dict[str, Agreement | None]:
        return {name: agreement(rows) for name, rows in self._rows.items()}

    def pairs(self) -> list[dict[str, Any]]:
        shared: defaultdict[tuple[str, str], defaultdict[str, list[Mapping[str, int]]]]
        shared = defaultdict(lambda: defaultdict(list))
        for dimension, rows in self._rows.items():
            for row in rows:
                for first, second in combinations(sorted(row), 2):
                    shared[first, second][dimension].append({first: row[first], second: row[second]})
        return [
            {"first": first, "second": second, "agreements": {n: agreement(rows) for n, rows in own.items()}}
            for (first, second), own in sorted(shared.items())
        ]

    def annotators(self) -> list[dict[str, Any]]:
        """Each one's labels that others gave too, and the share of those that differ, the highest first."""
        gaps = defaultdict(list)
        for row in (row for rows in self._rows.values() for row in rows):
            for name, value in row.items():
                gaps[name].append(fmean(value != theirs for other, theirs in row.items() if other != name))
        ranked = sorted(gaps, key=lambda name: (-fmean(gaps[name]), name))
        return [{"name": name, "shared": len(gaps[name]), "differs": fmean(gaps[name])} for name in ranked]

    def disputed(self) -> dict[int, dict[str, Vote]]:
        """The split votes by drawn event and dimension: open ties first, and otherwise the newest."""
        split: defaultdict[int, dict[str, Vote]] = defaultdict(dict)
        for dimension, votes in self._votes.items():
            for vote in votes:
                if not vote.reference and len({value for _, value in vote.ballots}) > 1:
                    split[vote.seq][dimension] = vote
        order = sorted(split, key=lambda seq: (not is_tied(split[seq].values()), -seq))
        return {seq: split[seq] for seq in order}

    def ruling(self, dimension: str, seq: int) -> Ballot | None:
        votes = (vote for vote in self._votes[dimension] if vote.seq == seq)
        return next((self.dispute(dimension, vote).ruling for vote in votes), None)

    def dispute(self, dimension: str, vote: Vote) -> Dispute:
        said = comments.on_event(self._db, vote.seq)
        ruler = vote.settled_by
        return Dispute(
            dimension=dimension,
            ballots=[
                Ballot(name, value, said.get((name, comments.OWN_LABELS))) for name, value in vote.ballots
            ],
            ruling=Ballot(ruler, int(vote.value), said.get((ruler, dimension))) if ruler else None,
            outcome=None if vote.value == TIE else int(vote.value),
        )


def is_tied(votes: Collection[Vote]) -> bool:
    return any(vote.value == TIE for vote in votes)
