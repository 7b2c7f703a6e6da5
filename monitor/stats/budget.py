"""How an app's false alarms are divided among its tests."""

from dataclasses import dataclass

from monitor.config.alert_types import ALERT_RULES, Rule

DAYS_A_MONTH = 30

# Each rule has its own share. All variants together get that again, and all other segments this much of it.
_SEGMENTS = 0.6
_RULES = sum(r.share * (2 + _SEGMENTS if r.per_variant else 1) for a, r in ALERT_RULES if a.critical)
_VERDICTS = 0.2
_LABELS = 1 - _RULES - _VERDICTS
# Labels are tested afresh against each size of a growing baseline, which gives chance several tries.
_WHILE_GROWING = 0.2


@dataclass(frozen=True, slots=True)
class AlarmBudget:
    """The false alarms that one app is allowed in a month."""

    pages: float
    warnings: float
    margin: float
    dimensions: int
    variants: int  # The most that can be watched.

    def of_rule(self, rule: Rule, *, critical: bool, of_variant: bool = False, keys: int = 0) -> float:
        """For one series: of all traffic, of one variant, or of all the values of one of so many `keys`."""
        part = _SEGMENTS / keys if keys else 1 / self.variants if of_variant else 1
        alarms = part * rule.share * (self.pages if critical else self.warnings)
        return alarms / self.dimensions if rule.on_scores else alarms

    def of_labels(self, *, growing: bool, suspected: bool) -> float:
        """For one dimension. One whose judge `suspected` a fall, which is rare, may spend that of all."""
        pages = _LABELS * self.pages * (_WHILE_GROWING if growing else 1)
        return pages if suspected else pages / self.dimensions

    def of_verdicts(self, *, beside_labels: bool) -> float:
        """For all dimensions. They also get the labels' share while those are too few to page."""
        return (_VERDICTS if beside_labels else _VERDICTS + _LABELS) * self.pages
