"""The one policy for trying again. Each caller says which of its errors are temporary."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import tenacity

Result = TypeVar("Result")


async def retry(
    attempt: Callable[[], Awaitable[Result]],
    is_temporary: Callable[[Exception], bool],
    *,
    pauses: tuple[float, float],
    attempts: int | None = None,
    on_failure: Callable[[Exception], None] = lambda _: None,
    sleep: Callable[[float], Awaitable[None]] = asyncio.sleep,
) -> Result:
    """Returns the first result. Raises an error that is not temporary, or that of the last of `attempts`.

    `pauses` are the shortest and the longest, in seconds. Each is random, below a limit that doubles. An
    error with a longer `retry_after` gets that. `on_failure` is called before each pause."""
    shortest, longest = pauses
    backoff = tenacity.wait_random_exponential(multiplier=2 * shortest, min=shortest, max=longest)

    def error_of(state: tenacity.RetryCallState) -> Any:
        return state.outcome and state.outcome.exception()

    async def call() -> Result:  # tenacity awaits only what is declared `async`.
        return await attempt()

    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, Exception) and is_temporary(error)),
        wait=lambda state: max(backoff(state), getattr(error_of(state), "retry_after", 0.0)),
        stop=tenacity.stop_after_attempt(attempts) if attempts else tenacity.stop_never,
        before_sleep=lambda state: on_failure(error_of(state)),
        sleep=sleep,
        reraise=True,
    )(call)
