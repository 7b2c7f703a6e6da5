"""The LLM's verdicts on the events of a file, for the commands that keep no database."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile

from monitor.config import Settings
from monitor.config.evaluators import VERDICT
from monitor.evaluators.catalogue import open_evaluators
from monitor.evaluators.contract import Assessment
from monitor.evaluators.llm.client import EndpointError
from monitor.evaluators.running import cache_key
from monitor.events.event import Event
from monitor.terminal import progress_bar

log = logging.getLogger(__name__)

_FAILURES_TO_GIVE_UP = 8  # If none has succeeded. The rest would only cost time and money.


def ask_for_verdicts(
    events: Sequence[Event], settings: Settings, seconds: float | None = None
) -> list[Assessment]:
    """Each event's assessment, or only those of the first events if `seconds` run out.

    Raises EndpointError if the endpoint cannot be used."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(_ask(events, settings, seconds))
    with ThreadPoolExecutor(1) as thread:  # This thread's loop is busy, as in a notebook.
        return thread.submit(asyncio.run, _ask(events, settings, seconds)).result()


async def _ask(events: Sequence[Event], settings: Settings, seconds: float | None) -> list[Assessment]:
    options, found, distinct = settings.evaluators, dict[int, Assessment](), dict[str, Assessment]()
    async with open_evaluators([VERDICT], settings, {}) as loaded:
        [evaluator] = loaded.evaluators
        calls = len({cache_key(evaluator, event) for event in events})
        log.info("asking %s at %s for verdicts, in %s calls", loaded.model, options.endpoint, f"{calls:,}")

        def done(number: int, key: str, assessment: Assessment) -> None:
            found[number] = distinct[key] = assessment
            bar.update()
            if len(distinct) == _FAILURES_TO_GIVE_UP and all(each.failures for each in distinct.values()):
                reason = next(iter(assessment.failures.values()))
                raise EndpointError(f"{options.endpoint} gave no verdict in {len(distinct)} calls: {reason}")

        with progress_bar("Verdicts", len(events)) as bar, suppress(TimeoutError):
            await asyncio.wait_for(loaded.assess_all(evaluator, dict(enumerate(events)), done), seconds)
    failures = Counter(reason for each in found.values() for reason in set(each.failures.values()))
    for reason, count in failures.most_common():
        log.warning("%d of %d verdicts are missing: %s", count, len(events), reason)
    return [found[number] for number in takewhile(found.__contains__, range(len(events)))]
