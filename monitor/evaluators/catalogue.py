"""Evaluators by name: those built in, the user's criteria, and installed ones."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import entry_points

from monitor.config import Settings
from monitor.config.evaluators import BUILT_IN, EvaluatorSettings
from monitor.errors import InputError, MonitorError
from monitor.evaluators.builtin.deepeval import DeepEval
from monitor.evaluators.builtin.geval import GEval, StepBook
from monitor.evaluators.builtin.local import Classifiers, Match, Retrieval
from monitor.evaluators.builtin.ragas import Encoders, Ragas
from monitor.evaluators.builtin.rubric import Rubric
from monitor.evaluators.builtin.verdict import VerdictEvaluator
from monitor.evaluators.contract import Evaluator
from monitor.evaluators.llm.client import NO_ENDPOINT, ChatClient, Meter
from monitor.evaluators.llm.language_model import LanguageModel
from monitor.evaluators.running import LoadedEvaluators
from monitor.judges.start import load_judges

ENTRY_POINT_GROUP = "rag_monitor.evaluators"
_USUAL_CALLS = {Retrieval.name: 0, Match.name: 0, Classifiers.name: 0, Ragas.name: 2, DeepEval.name: 3}


def usual_calls(name: str) -> int:
    """How many model requests an event without a reference takes. For a plug-in this is a guess."""
    return _USUAL_CALLS.get(name, 1)


def check_names(names: Sequence[str], settings: EvaluatorSettings) -> None:
    """Raises InputError for an unknown evaluator, or one that lacks its endpoint. Loads nothing."""
    ours = [*BUILT_IN, *settings.criteria]
    known = [*ours, *sorted(entry_points(group=ENTRY_POINT_GROUP).names - set(ours))]
    for name in names:
        if name not in known:
            raise InputError(f"there is no evaluator {name!r}: choose from {', '.join(known)}")
        if name in ours and usual_calls(name) and settings.endpoint is None:
            raise InputError(f"{name}: {NO_ENDPOINT}")


@asynccontextmanager
async def open_evaluators(
    names: Sequence[str], settings: Settings, steps: StepBook, meter: Meter | None = None
) -> AsyncIterator[LoadedEvaluators]:
    check_names(names, settings.evaluators)
    async with AsyncExitStack() as stack:
        client = None
        if settings.evaluators.endpoint and any(map(usual_calls, names)):
            client = await stack.enter_async_context(ChatClient(settings.evaluators, meter))
        model = LanguageModel(client)
        evaluators = [await _create(name, settings, model, steps) for name in dict.fromkeys(names)]
        yield LoadedEvaluators(evaluators, client, settings.evaluators)


async def _create(name: str, settings: Settings, model: LanguageModel, steps: StepBook) -> Evaluator:
    if criterion := settings.evaluators.criteria.get(name):
        return await GEval.create(name, criterion, model, steps)
    built_in: dict[str, Callable[[], Evaluator]] = {
        VerdictEvaluator.name: lambda: VerdictEvaluator(model, settings),
        Rubric.name: lambda: Rubric(model),
        Ragas.name: lambda: Ragas(model, _load_encoders(settings)),
        DeepEval.name: lambda: DeepEval(model),
        Retrieval.name: Retrieval,
        Match.name: Match,
        Classifiers.name: lambda: Classifiers(load_judges(settings.judges)),
    }
    return await asyncio.to_thread(built_in.get(name, lambda: _load_installed(name, model)))


def _load_encoders(settings: Settings) -> Encoders:
    from monitor.evaluators.builtin.encoders import LocalEncoders

    return LocalEncoders(settings.evaluators.nli_model, settings.judges)


def _load_installed(name: str, model: LanguageModel) -> Evaluator:
    entry = entry_points(group=ENTRY_POINT_GROUP)[name]
    try:
        evaluator: Evaluator = entry.load()(model)
        fits = evaluator.name == name and isinstance(evaluator.version, str)
        fits = fits and isinstance(evaluator.metrics, Mapping) and callable(evaluator.assess)
    except MonitorError:
        raise
    except Exception as error:
        raise InputError(f"cannot load the evaluator {name} from {entry.value}: {error!r}") from error
    if not fits:
        raise InputError(
            f"{entry.value} must have the name {name!r}, a text as version and a dict of metrics"
        )
    return evaluator
