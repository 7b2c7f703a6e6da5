"""The sentences that the terminal's summary and the HTML report share."""

import json
from collections.abc import Iterator

from monitor.analysis.wording import counted
from monitor.inspection.differences import ANSWERED, Difference, Part
from monitor.inspection.findings import LARGE_FALL, AppFindings
from monitor.inspection.inspection import Inspection
from monitor.inspection.judging import ModelRate
from monitor.inspection.reading import Log
from monitor.web.wording import moment, title

_VARIANTS_NAMED = 5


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
        yield "No event has a time, so the file's order is used. Name its column in events.fields.timestamp."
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
    if app.status == "fell":
        return f"{name} did worse in part of the log."
    if app.status == "unknown":
        return f"{name} has too few different answers in this log to tell whether it got worse."
    lowest = min(app.scores, key=lambda each: each.judge_mean)
    level = f"Its lowest mean score is {lowest.judge_mean:.2f}, for {title(lowest.dimension).lower()}"
    return f"{name} was steady. {level}."


def comparisons(app: AppFindings) -> Iterator[str]:
    """The differences that no incident tells of, and what the log is too short to show."""
    compared = app.differences
    of_variants = [each for each in compared.found if each.of_variants]
    told = {name for report in app.incidents for name in report.incident.dimensions or [ANSWERED]}
    for each in compared.found:
        if each.of_variants or each.dimension not in told:
            yield _difference(each)
    if app.status == "steady":
        yield f"A lasting fall of under {compared.visible:.2f} in a mean score may not show."
    named = {part.variant for each in of_variants for part in (each.lower, each.higher)}
    if few := sorted(
        v for v, fall in compared.visible_by_variant.items() if fall > LARGE_FALL and v not in named
    ):
        more = f" and {len(few) - _VARIANTS_NAMED} more" * (len(few) > _VARIANTS_NAMED)
        yield f"Too few events to compare these variants: {', '.join(few[:_VARIANTS_NAMED])}{more}."


def by_model(found: ModelRate) -> str:
    rate = found.rate
    return (
        f"{found.model} calls {rate.value:.1%} good ({rate.low:.1%} to {rate.high:.1%}), "
        f"from {counted(found.verdicts, 'verdict')}."
    )


def _difference(found: Difference) -> str:
    subject = "The share of questions answered" if found.dimension == ANSWERED else title(found.dimension)
    subject += ", by the LLM's verdicts," * found.by_llm
    lower, higher = found.lower, found.higher
    if found.of_variants:
        return f"{subject} is {_of_variant(lower)}, against {_of_variant(higher)}."
    if lower.in_file:
        where = "from event {:,} of the file to event {:,}".format(*lower.in_file)
    else:
        where = "between {} and {}".format(*map(moment, lower.period or ()))
    if found.rose:
        reverse = " If the file has the newest first, that is a fall." * bool(lower.in_file)
        return f"{subject} was {lower.mean:.2f} {where}, and then rose to {higher.mean:.2f}.{reverse}"
    return f"{subject} fell from {higher.mean:.2f} to {lower.mean:.2f}, {where}."


def _of_variant(part: Part) -> str:
    where = f"in variant {part.variant}" if part.variant else "with no variant"
    return f"{part.mean:.2f} {where} ({counted(part.events, 'event')})"
