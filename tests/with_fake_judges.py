"""`rag-monitor` with fake judges, for tests that start many processes.

SECONDS_AN_EVENT slows them, and JUDGE_VERSION names them. An event's metadata can make them sleep
(`seconds`), raise (`raises`) or kill their process (`fatal`).
"""

import os
import signal
import sys
import time
from functools import partial
from unittest.mock import patch

from dev.harness import loader
from monitor.cli import main
from monitor.daemon import daemon
from monitor.judges import start
from tests.fakes import FakeJudges


class TroubledJudges(FakeJudges):
    def __init__(self):
        super().__init__(os.environ.get("JUDGE_VERSION", "fake-1"))

    def judge(self, events):
        print(f"judging {len(events)} events", file=sys.stderr, flush=True)
        if any(event.metadata.get("fatal") for event in events):
            os.kill(os.getpid(), signal.SIGKILL)
        if any(event.metadata.get("raises") for event in events):
            raise ValueError("as the event asked")
        each = float(os.environ.get("SECONDS_AN_EVENT", 0))
        time.sleep(sum(each + event.metadata.get("seconds", 0) for event in events))
        return super().judge(events)


def load_panel(settings):
    return TroubledJudges()


if __name__ == "__main__":
    # `patch.object` raises if a name has moved, where a plain assignment would let the real models load.
    patch.object(start, "load_panel", load_panel).start()
    patch.object(daemon, "Daemon", partial(daemon.Daemon, load_judges=loader(TroubledJudges()))).start()
    main()
