"""The short summary of `rag-monitor inspect`."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from monitor.analysis.health import blame, what_fell
from monitor.analysis.wording import counted
from monitor.cli.output.tables import new_table
from monitor.config.alert_types import ENDINGS
from monitor.config.analysis import AnalysisSettings
from monitor.events.event import ANSWER_FAITHFULNESS
from monitor.inspection import wording
from monitor.inspection.findings import AppFindings, Scores
from monitor.inspection.inspection import Inspection
from monitor.terminal import printable
from monitor.web.wording import moment, sentence, title

_SHOWN, _VARIANTS_SHOWN, _LONGEST_QUOTE = 3, 4, 160
_BARS = "▁▂▃▄▅▆▇█"


def print_summary(inspection: Inspection, analysis: AnalysisSettings, advice: str, command: str) -> None:
    console = Console(highlight=False)
    console.print(_text(wording.extent(inspection)))
    for line in wording.shortfalls(inspection.log):
        console.print(_text(line, "yellow"))
    if mapping := wording.mapping(inspection.log):
        console.print("These lines in config.toml may mend that. They are a guess:\n")
        console.print(*(_text(f"  {line}") for line in mapping.split("\n")), sep="\n", soft_wrap=True)
    for app in inspection.apps:
        console.print()
        for part in (
            *_incidents(app),
            *_scores(app, analysis),
            *_questions(app),
            *_worst(app),
            *_faulted(app),
        ):
            console.print(part)
    console.print(_text(f"{advice}:", "bold"))
    console.print(_text(f"  {command}"), soft_wrap=True)


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _quoted(text: str) -> str:
    text = " ".join(text.split())
    return f'"{text}"' if len(text) <= _LONGEST_QUOTE else f'"{text[:_LONGEST_QUOTE]}…"'


def _incidents(app: AppFindings) -> Iterator[RenderableType]:
    yield _text(wording.verdict(app), "bold red" if app.status == "fell" else "bold")
    for incident in (report.incident for report in app.incidents):
        ended = incident.fall_ended_at
        end = (
            f"{ENDINGS[incident.ending]} at {moment(ended)}" if ended and incident.ending else "not recovered"
        )
        yield _text(f"  {sentence(f'{what_fell(incident)} at {moment(incident.began_at)}; {end}')}")
        yield _text(f"    {blame(incident)}")
    yield from (_text(f"  {line}") for line in wording.comparisons(app))
    yield ""


def _scores(app: AppFindings, analysis: AnalysisSettings) -> Iterator[RenderableType]:
    table = new_table("bare", ["", "Mean", "Over time"])
    for scores in app.scores:
        table.add_row(_text(title(scores.dimension)), f"{scores.judge_mean:.2f}", _bars(scores))
    yield Text("The judges' scores alone, from 0 to 1. They are no share of good answers.", "bold")
    yield table
    yield from _by_variant(app)
    if rated := [(scores.dimension, scores.by_model) for scores in app.scores if scores.by_model]:
        yield Text(f"\nThe LLM's verdicts, with their {1 - analysis.alpha:.0%} interval", "bold")
        yield from (_text(f"  {title(name)}: {wording.by_model(found)}") for name, found in rated)
    if any(scores.labels for scores in app.scores):
        yield Text(f"\nThe share of good answers, with its {1 - analysis.alpha:.0%} interval", "bold")
        for scores in app.scores:
            found = scores.estimate
            said = (
                f"{found.value:.1%} ({found.low:.1%} to {found.high:.1%}), from {scores.labels} labels"
                if found
                else f"{analysis.min_labels - scores.labels} more labels are needed"
            )
            yield _text(f"  {title(scores.dimension)}: {said}")
    yield ""


def _by_variant(app: AppFindings) -> Iterator[RenderableType]:
    sizes = {each.variant: each.events for scores in app.scores for each in scores.by_variant}
    if len(sizes) < 2:
        return
    means = [{each.variant: f"{each.judge_mean:.2f}" for each in scores.by_variant} for scores in app.scores]
    table = new_table("bare", ["Variant"], [title(scores.dimension) for scores in app.scores])
    for name in sorted(sorted(sizes, key=lambda name: -sizes[name])[:_VARIANTS_SHOWN]):
        table.add_row(_text(name), *(each.get(name, "") for each in means))
    yield from ("", table)


def _bars(scores: Scores) -> str:
    heights = (min(len(_BARS) - 1, int(each.judge_mean * len(_BARS))) for each in scores.over_time)
    return "".join(_BARS[height] for height in heights)


def _questions(app: AppFindings) -> Iterator[RenderableType]:
    topics = [
        f"{', '.join(each['keywords'])}: {each['share']:.0%} of the latest questions, as "
        + _quoted(each["examples"][0])
        for each in app.topics[:_SHOWN]
    ]
    gaps = [
        f"{', '.join(gap.keywords)}: {counted(gap.questions, 'question')}, as {_quoted(gap.examples[0])}"
        for gap in app.documents.gaps
    ]
    for heading, lines in (
        ("New topics", topics),
        ("Knowledge gaps, where the contexts held no answer", gaps),
    ):
        if lines:
            yield Text(heading, "bold")
            yield from (_text(f"  {line}") for line in lines[: 2 * _SHOWN])
            yield ""


def _faulted(app: AppFindings) -> Iterator[RenderableType]:
    if app.faulted:
        yield Text("What the LLM found wrong", "bold")
        for answer in app.faulted[:_SHOWN]:
            if answer.texts and answer.verdict:
                yield _text(f"  {_quoted(answer.texts.answer)}")
                yield _text(f"    {_quoted(answer.verdict.reason)}", "dim")
        yield ""


def _worst(app: AppFindings) -> Iterator[RenderableType]:
    claims = [
        min(unsupported, key=lambda claim: claim.support)
        for answer in app.worst[ANSWER_FAITHFULNESS]
        if (unsupported := answer.scores[ANSWER_FAITHFULNESS].unsupported)
    ]
    if claims:
        yield Text("The least supported claims", "bold")
        for claim in claims[:_SHOWN]:
            yield _text(f"  {_quoted(claim.text)}")
            if claim.words:
                yield _text(f"    In doubt: {', '.join(_quoted(words.text) for words in claim.words)}")
            yield _text(f"    The contexts say: {_quoted(claim.evidence)}", "dim")
        yield ""
