"""Each app's health and latest incidents, for a terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from monitor.analysis.diagnosis.review import Explained
from monitor.analysis.health import blame, health, what_fell
from monitor.analysis.snapshot import Snapshot
from monitor.config.alert_types import ENDINGS
from monitor.times import iso

_STYLES = {"falling": "bold red", "unknown": "bold yellow", "steady": "bold"}
_EARLIER = 5


def health_summary(snapshot: Snapshot, incidents: Sequence[Explained]) -> RenderableType:
    lines = []
    for app in sorted({each.app for each in snapshot.baselines} | {each.app for each in incidents}):
        own = [each for each in incidents if each.app == app]
        found = health(snapshot, app, own, iso)
        lines += [Text(found.headline, _STYLES[found.status]), Text(found.details)]
        if found.lacks:
            lines.append(Text(f"It still lacks {'; and '.join(found.lacks)}."))
        lines += [Text(f"  {_line(each)}", "dim") for each in own[-_EARLIER:]]
        lines.append(Text())
    return Group(*lines)


def _line(incident: Explained) -> str:
    ending = ENDINGS[incident.ending] if incident.ending else "ended"
    ended = incident.ended_at and incident.fall_ended_at
    end = f"{ending} at {iso(ended)}" if ended else "not recovered"
    return (
        f"Incident {incident.id}: {what_fell(incident)} at {iso(incident.began_at)}; {end}. {blame(incident)}"
    )
