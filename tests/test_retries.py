import asyncio

import pytest

from monitor.retries import retry


async def run(errors, **options):
    """Raises `errors` in turn, of which OSError is temporary. Returns the pauses."""
    pauses, errors = [], list(errors)

    async def attempt():
        if errors:
            raise errors.pop(0)
        return pauses

    async def sleep(seconds):
        pauses.append(seconds)

    return await retry(attempt, lambda e: isinstance(e, OSError), pauses=(1, 30), sleep=sleep, **options)


async def test_pauses_grow_within_their_limits_and_each_failure_is_reported():
    errors, seen = [OSError(n) for n in range(2000)], []
    pauses = await run(errors, on_failure=seen.append)
    assert seen == errors
    assert 1 <= min(pauses) <= pauses[0] <= 2 < 25 < max(pauses) <= 30


async def test_an_error_may_ask_for_a_longer_pause():
    busy = OSError()
    busy.retry_after = 90
    assert await run([busy]) == [90]


@pytest.mark.parametrize("errors", [[ValueError()], [asyncio.CancelledError()], [OSError()] * 3])
async def test_a_lasting_error_and_that_of_the_last_attempt_are_raised(errors):
    with pytest.raises(type(errors[0])):
        await run(errors, attempts=3)
