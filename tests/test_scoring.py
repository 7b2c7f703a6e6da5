import asyncio
import json

import pytest

from dev.harness import record
from monitor.scoring import score
from tests.fakes import FakeJudges

RECORDS = [json.loads(record(1, scores={"answer_relevance": 0.25})), {"query": "No answer?"}]


@pytest.fixture
def loads(monkeypatch):
    loaded = []
    monkeypatch.setattr("monitor.judges.start.load_panel", lambda s: loaded.append(s) or FakeJudges())
    return loaded


def test_it_gives_what_the_command_prints_and_loads_the_models_once(cli, loads):
    printed = cli("score", "-", input=json.dumps(RECORDS)).stdout.splitlines()
    assert score(iter(RECORDS)) == score(RECORDS) == list(map(json.loads, printed))
    assert [each["status"] for each in score([*RECORDS, None])] == ["scored", "rejected", "rejected"]
    assert len(loads) == 1


def test_it_works_where_an_event_loop_runs_and_follows_its_settings(loads, tmp_path):
    async def in_a_notebook():
        return score([{"q": "When?", "answer": "Now."}], config=str(tmp_path / "own.toml"))

    (tmp_path / "own.toml").write_text("[judges]\nprofile = 'fast'\n[events.fields]\nquery = 'q'\n")
    assert asyncio.run(in_a_notebook())[0]["status"] == "scored"
    assert loads[0].profile == "fast"


@pytest.mark.slow
def test_a_data_frame_with_arrays_and_gaps(loads):
    import numpy as np
    import pandas as pd

    frame = pd.DataFrame(
        {
            "Question": ["When?", "Where?", None],
            "Response": ["Now.", "Here.", "So."],
            "contexts": [np.array(["It is now.", "Or so."]), np.nan, []],
            "timestamp": pd.to_datetime(["2026-01-02 03:04:05", None, None]),
            "scores.answer_relevance": [0.125, np.nan, 1],
        },
        index=[7, 7, 3],
    )
    first, second, third = score(frame)
    assert (first["scores"]["answer_relevance"], second["scores"]["answer_relevance"]) == (0.125, None)
    assert (third["status"], third["reason"]) == ("rejected", "query is null")


def test_one_record_in_place_of_a_list_is_refused():
    with pytest.raises(TypeError, match="a list of dicts"):
        score(RECORDS[0])
