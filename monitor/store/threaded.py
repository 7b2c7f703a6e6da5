"""A connection on a thread of its own, so that SQLite never blocks the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlite_utils import Database

from monitor.store.database import open_database

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class StoreThread:
    """Runs functions on its connection one at a time, in the order of the calls."""

    def __init__(self, path: Path, name: str) -> None:
        self.db = open_database(path)
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix=name)

    async def run(
        self,
        function: Callable[Concatenate[Database, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        call = partial(function, self.db, *args, **kwargs)
        return await asyncio.get_running_loop().run_in_executor(self._executor, call)

    def close(self) -> None:
        self._executor.shutdown()
        self.db.close()
