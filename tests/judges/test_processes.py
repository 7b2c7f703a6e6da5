import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import pytest
from tqdm import tqdm

from monitor.config.judges import JudgeSettings
from monitor.errors import MonitorError
from monitor.events.event import Event
from monitor.judges import gpu
from monitor.judges.judgement import Judgement, Score
from monitor.judges.processes import JudgesProcess, ParallelJudges, ProcessDeathError

pytestmark = pytest.mark.slow


class Signing:
    """Names each event and the process that judged it. An event's query can make it misbehave."""

    embedding_version = device = "none"

    def __init__(self, settings):
        tqdm(disable=True)  # As loading a model does.
        self.versions = {"any": settings.profile}

    def judge(self, events):
        for event in events:
            if event.query == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if event.query == "raise":
                raise ValueError(event.query)
            time.sleep(0.3 * (event.query == "linger"))
        return [Judgement({"any": Score(os.getpid(), event.query)}, False, None) for event in events]


class OnALostGpu(Signing):
    device = "cuda"

    def __init__(self, settings):
        super().__init__(settings)
        gpu.fault = lambda: "device-side assert triggered"


def parallel(processes):
    settings = JudgeSettings(processes=processes)
    return ParallelJudges(Signing(settings), settings, Signing).start()


def judged(judges, *queries):
    return [each.scores["any"] for each in judges.judge([Event(id="", query=q, answer="") for q in queries])]


@pytest.fixture(scope="module")
def judges():
    return parallel(3)


@pytest.mark.parametrize("count", [0, 1, 2, 3, 8])
def test_a_batch_is_shared_and_comes_back_in_order(judges, count):
    queries = [str(number) for number in range(count)]
    scores = judged(judges, *queries)
    assert [score.reason for score in scores] == queries
    assert len({score.value for score in scores}) == min(count, 3)


def test_a_dead_child_is_an_error_and_is_replaced(judges):
    with pytest.raises(ProcessDeathError, match="died"):
        judged(judges, "a", "die", "b", "c", "d")
    assert [score.reason for score in judged(judges, *"xyz")] == list("xyz")


def test_a_child_that_has_lost_its_gpu_is_replaced():
    with closing(JudgesProcess(JudgeSettings(), OnALostGpu, None)) as child:
        (before,) = judged(child, "a")
        with pytest.raises(ProcessDeathError):
            judged(child, "a", "raise")
        assert judged(child, "a")[0].value != before.value


def test_a_failed_batch_leaves_no_answer_behind_for_the_next(judges):
    with pytest.raises(ValueError, match="raise"):
        judged(judges, "raise", "linger", "linger")
    assert [score.reason for score in judged(judges, *"xyz")] == list("xyz")


def test_a_copy_with_other_judges_is_refused():
    first = Signing(JudgeSettings(profile="fast"))
    with pytest.raises(MonitorError, match="files have changed"):
        ParallelJudges(first, JudgeSettings(processes=2), Signing).start()


def test_copies_end_when_the_judges_are_dropped():
    dropped = parallel(2)
    child = judged(dropped, "a", "b")[1].value
    assert child in [each.pid for each in multiprocessing.active_children()]
    del dropped
    assert child not in [each.pid for each in multiprocessing.active_children()]


def test_a_program_that_still_holds_copies_exits_quietly(pytestconfig):
    code = "from tests.judges.test_processes import parallel; held = parallel(2)"
    command = [sys.executable, "-c", code]
    ended = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, check=False, timeout=120)
    assert (ended.returncode, ended.stderr) == (0, b"")
