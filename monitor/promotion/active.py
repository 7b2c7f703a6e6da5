"""Changing the active judge, so that no estimate mixes two."""

from collections.abc import Sequence
from pathlib import Path

from sqlite_utils import Database

from monitor.config.judges import SHIPPED, JudgeSettings
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.events.event import DIMENSIONS
from monitor.judges.card import Blueprint, find_judge
from monitor.judges.judgement import Judges
from monitor.judges.loading import Loader
from monitor.judges.panel import Panel
from monitor.judges.processes import ParallelJudges
from monitor.judges.routing import RoutedJudge
from monitor.judges.scoring import Judge
from monitor.judges.start import load_panel
from monitor.promotion.rescoring import JudgeCandidate, OvertakenError, activate, mark_trained_on
from monitor.store import judges, scores
from monitor.store.database import transaction
from monitor.store.judges import Term


def judges_for(db: Database, settings: Settings) -> Judges:
    """Loads the judges that should be active, and activates any that is not. It rescores nothing."""
    with transaction(db):
        active = scores.active_versions(db)
        history = {dimension: judges.terms(db, dimension) for dimension in DIMENSIONS}
    sources = {d: wanted_source(history[d], getattr(settings.judges, d)) for d in DIMENSIONS}
    wanted = settings.judges.model_copy(update=sources)
    panel = Panel(wanted)
    for dimension, source in sources.items():
        candidate = _candidate(source, panel.blueprints[dimension], panel.judges[dimension])
        last = history[dimension][-1] if history[dimension] else None
        try:
            if last is None or (last.source, active.get(dimension)) != (source, candidate.version):
                reason = _switch_reason(last, source)
                activate(db, candidate, settings, reason, active.get(dimension), rescore_first=False)
        except OvertakenError:
            return judges_for(db, settings)
        mark_trained_on(db, candidate)
    return ParallelJudges(panel, wanted, load_panel).start()


def wanted_source(history: Sequence[Term], configured: str) -> str:
    """A promotion or rollback holds until the dimension's setting is changed."""
    return history[-1].source if history and history[-1].configured == configured else configured


def load_candidate(dimension: str, source: str, settings: JudgeSettings) -> JudgeCandidate:
    blueprint = find_judge(dimension, source, settings)
    if source != SHIPPED and Path(source).expanduser().is_dir():
        source = str(Path(source).expanduser().resolve())  # The daemon may run in another folder.
    return _candidate(source, blueprint, Loader(settings).judge(blueprint))


def promote(db: Database, candidate: JudgeCandidate, settings: Settings) -> bool:
    """Makes the candidate the active judge. Returns False if it already was."""
    active = scores.active_versions(db).get(candidate.dimension)
    if active != candidate.version:
        activate(db, candidate, settings, "promoted", active)
    return active != candidate.version


def roll_back(db: Database, dimension: str, settings: Settings) -> JudgeCandidate:
    """Brings back the judge before the active one."""
    history = judges.terms(db, dimension)
    others = [i for i, term in enumerate(history) if term.judge_version != history[-1].judge_version]
    if not others:
        raise InputError(f"there is no earlier {dimension} judge to go back to")
    earlier = history[others[-1]]
    candidate = load_candidate(dimension, earlier.source, settings.judges)
    if candidate.version != earlier.judge_version:
        advice = "restore the folder that it came from"
        if earlier.source == SHIPPED:
            advice = "change judges.profile, or install the release that it came from"
        raise InputError(f"{earlier.source} is no longer version {earlier.judge_version}: {advice}")
    activate(db, candidate, settings, "rolled back", history[-1].judge_version, history[others[-1] :])
    return candidate


def _candidate(source: str, blueprint: Blueprint, judge: Judge | RoutedJudge) -> JudgeCandidate:
    card = blueprint.card
    return JudgeCandidate(card.dimension, blueprint.version, source, judge.score, frozenset(card.trained_on))


def _switch_reason(last: Term | None, source: str) -> str:
    if last is None:
        return "first judge"
    if last.source != source:
        return "the settings changed"
    if source == SHIPPED:
        return "rag-monitor was upgraded, or judges.profile changed"
    return "its files or rag-monitor changed"
