"""Settings of estimates, alerts, drift and labelling."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from monitor.config.base import Duration, Section, seconds
from monitor.times import HOUR

FEWEST_QUERIES = 100
_STEPS_A_ROUND = 12

Share = Annotated[float, Field(ge=0, le=1)]


class AnalysisSettings(Section):
    """Estimates, drift and alerts."""

    step: Duration = "5m"
    """The grid of event time on which alerts are checked. Whole seconds that divide an hour."""

    windows: tuple[Duration, ...] = Field(default=("1h", "24h", "7d"), min_length=1)
    """Each dimension gets an estimate for each of these."""

    method: Literal["ppi++", "ppi"] = "ppi++"
    """Set "ppi" to force the classic estimator, which ARES uses. Its intervals are wider."""

    alpha: float = Field(default=0.05, gt=0, le=0.5)
    """How often an interval may miss the true rate: 0.05 gives 95% intervals."""

    min_labels: int = Field(default=50, ge=10)
    """Labels that an interval needs, and a page that rests on labels. Coverage is measured from 50 up."""

    segment_by: tuple[str, ...] = Field(default=(), examples=[["tenant", "language"]])
    """Metadata keys whose values are watched for collapse and get estimates. These appear in /metrics."""

    max_segments: int = Field(default=10, ge=0)
    """Values with estimates, for `variant` and each such key. Those with traffic now get the places."""

    baseline_events: int = Field(default=300, ge=30)
    """Distinct questions from which an app's first baseline forms. It then grows until it spans a week."""

    targets: dict[str, Share] = Field(default={}, examples=[{"answer_faithfulness": 0.9}])
    """Rates that labels are held to, in place of the baseline's. "APP/DIMENSION" sets one for one app."""

    floors: dict[str, Share] = Field(default={}, examples=[{"answer_faithfulness": 0.3}])
    """`gate` fails when the bottom decile of scores is under these. Keyed like `targets`."""

    margin: float = Field(default=0.02, ge=0, le=0.15)
    """A fall of up to this much is no regression."""

    false_pages: float = Field(default=0.05, gt=0, le=0.5)
    """The share of healthy months in which an app may get a critical alert. Lower makes real ones slower."""

    false_warnings: float = Field(default=1.0, gt=0, le=4)
    """Warnings that a healthy app may get in a month, on average."""

    silence: Duration = "1h"
    """RagIngestSilent fires after this long without a record, or later for an app that is often quiet."""

    @field_validator("step")
    @classmethod
    def _divides_an_hour(cls, step: str) -> str:
        if seconds(step) % 1 or HOUR % seconds(step):
            raise ValueError(f"{step!r} is not whole seconds that divide an hour, as 10s, 5m and 1h are")
        return step

    @model_validator(mode="after")
    def _windows_fit_the_grid(self) -> Self:
        if min(map(seconds, self.windows)) < seconds(self.step):
            raise ValueError(f"no window may be shorter than the step, {self.step}")
        if len(set(map(seconds, self.windows))) < len(self.windows):
            raise ValueError("two windows have the same length")
        return self

    @property
    def longest_window(self) -> str:
        return max(self.windows, key=seconds)

    @property
    def round_seconds(self) -> int:
        """How often drift and labels are checked: the longest divisor of both twelve steps and an hour."""
        return math.gcd(_STEPS_A_ROUND * int(seconds(self.step)), HOUR)

    def target(self, app: str, dimension: str) -> float | None:
        return self.targets.get(f"{app}/{dimension}", self.targets.get(dimension))

    def floor(self, app: str, dimension: str) -> float | None:
        return self.floors.get(f"{app}/{dimension}", self.floors.get(dimension))


class DriftSettings(Section):
    """Whether people ask about other things than they did in the baseline."""

    baseline_size: int = Field(default=2000, ge=FEWEST_QUERIES, le=10_000)
    """Distinct queries kept from the baseline's period."""

    window_size: int = Field(default=500, ge=FEWEST_QUERIES, le=2500)
    """The latest distinct queries, which are compared with those."""

    max_age: Duration = "7d"
    """Older queries leave the window. With under 100 left, drift has insufficient data."""

    min_share: float = Field(default=0.04, gt=0, le=1)
    """Drift is reported once new and grown topics have gained this share of the window."""

    hold: Duration = "1h"
    """How long that must last, unless they gained three times as much."""


class Guideline(Section):
    """What a team adds to one dimension's definition."""

    text: str = ""
    yes: tuple[str, ...] = ()
    no: tuple[str, ...] = ()


class LabelSettings(Section):
    """Which events people are asked to label, and how they share the work."""

    daily_budget: float = Field(default=50, gt=0)
    """Events drawn at random each day, for each app."""

    boost: float = Field(default=3, ge=1)
    """The budget is multiplied by this while an alert says that judge scores dropped or queries drifted."""

    overlap: float = Field(default=0.2, ge=0, le=1)
    """The share of drawn events that two people label, which shows how well they agree."""

    max_wait: Duration = "7d"
    """An event leaves the queue once it is this much older than the newest one drawn."""

    lease: Duration = "10m"
    """How long an event that the page or the API served is kept for that person."""

    sheet_lease: Duration = "1d"
    """The same for the events of a spreadsheet that was downloaded from the page."""

    target_width: float = Field(default=0.1, ge=0.001, lt=1)
    """The wanted width of an interval, from low to high. Labellers see how many labels it still takes."""

    guidelines: dict[str, Guideline] = Field(
        default={},
        examples=[{"answer_faithfulness": {"text": "Prices must be exact.", "no": ["About $20, for $24."]}}],
    )
    """By dimension: your own `text`, and examples of `yes` and of `no`, shown under its definition."""
