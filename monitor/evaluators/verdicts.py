"""The LLM's verdicts on the events of a file, for the commands that keep no database."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from monitor.config import Settings
from monitor.config.evaluators import VERDICT
from monitor.evaluators.catalogue import open_evaluators
from monitor.evaluators.contract import Assessment
from monitor.evaluators.running import assess_all, cache_key, self_judging
from monitor.events.event import Event
from monitor.terminal import progress_bar

log = logging.getLogger(__name__)


def ask_for_verdicts(events: Sequence[Event], settings: Settings) -> list[Assessment]:
    """One assessment for each event. Raises EndpointError if the endpoint cannot be used."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(_ask(events, settings))
    with ThreadPoolExecutor(1) as thread:  # This thread's loop is busy, as in a notebook.
        return thread.submit(asyncio.run, _ask(events, settings)).result()


async def _ask(events: Sequence[Event], settings: Settings) -> list[Assessment]:
    options, found = settings.evaluators, dict[int, Assessment]()
    async with open_evaluators([VERDICT], settings, {}) as loaded:
        [evaluator] = loaded.evaluators
        calls = len({cache_key(evaluator, event) for event in events})
        log.info("asking %s at %s for verdicts, in %s calls", loaded.model, options.endpoint, f"{calls:,}")
        if warning := self_judging(loaded.model, options.generator_model, events):
            log.warning(warning)

        def done(number: int, _key: str, assessment: Assessment) -> None:
            found[number] = assessment
            bar.update()

        with progress_bar("Verdicts", len(events)) as bar:
            await assess_all(evaluator, dict(enumerate(events)), concurrency=options.concurrency, done=done)
    failures = Counter(reason for each in found.values() for reason in set(each.failures.values()))
    for reason, count in failures.most_common():
        log.warning("%d of %d verdicts are missing: %s", count, len(events), reason)
    return [found[number] for number in range(len(events))]
