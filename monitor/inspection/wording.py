"""The sentences that the terminal's summary and the HTML report share."""

import json
from collections.abc import Iterator

from monitor.analysis.wording import counted
from monitor.inspection.findings import AppFindings
from monitor.inspection.inspection import Inspection
from monitor.inspection.reading import Log
from monitor.web.wording import moment


def extent(inspection: Inspection) -> str:
    found, period = inspection.log, inspection.period
    span = f", from {moment(period[0])} to {moment(period[1])} UTC" if period else ""
    read = f"Read {counted(found.events, 'event')} of {found.path.name}{span}"
    if inspection.scored == found.events:
        return f"{read}, and scored them all."
    if not found.is_sampled and not inspection.out_of_time:
        return f"{read}, and scored {inspection.scored:,}."
    more = " A larger --budget, or --profile fast, scores more." if inspection.out_of_time else ""
    return f"{read}. All that follows is from a random sample of {inspection.scored:,}.{more}"


def shortfalls(found: Log) -> Iterator[str]:
    for each in sorted(found.unread.values(), key=lambda each: -each.records):
        yield f"Could not read {counted(each.records, 'record')}, first {each.first}: {each.reason}."
    if others := found.rejected - sum(each.records for each in found.unread.values()):
        yield f"Could not read {counted(others, 'record')} for other reasons."
    if found.repeated:
        events = counted(found.repeated, "event") + " of the sample" * found.is_sampled
        yield f"Left out {events} whose id an earlier one has. If they differ, see events.fields.id."
    if found.without_contexts:
        events = counted(found.without_contexts, "event")
        yield f"{events} had no contexts, so only answer relevance is scored for them."
    if found.without_time == found.events > 0:
        yield "No event has a time, so no change can be seen. Name its column in events.fields.timestamp."
    elif found.without_time:
        yield f"{counted(found.without_time, 'event')} had no time, and took that of the event before."


def mapping(found: Log) -> str:
    """The guessed paths, as lines for config.toml."""
    lines = [f"{name} = {json.dumps(path, ensure_ascii=False)}" for name, path in found.mapping.items()]
    return "\n".join(["[events.fields]", *lines]) if lines else ""


def verdict(app: AppFindings) -> str:
    name = "The assistant" if app.scope.apps == ("default",) else app.scope.app
    if app.incidents:
        return f"{name} had {counted(len(app.incidents), 'incident')}."
    if not app.baseline:
        return f"{name} has too few different questions over time to show a fall."
    return f"{name} had no incident: nothing fell from where the log begins."
