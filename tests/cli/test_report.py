import json
import subprocess
import sys

import pytest

from tests.analysis.world import FAITHFULNESS, World


def test_json_follows_the_contract(db, db_path, cli):
    world = World(db)
    world.serve(4, labelled=0.2, variants="a")
    world.serve(2, 0.4, labelled=0.2, variants="a")
    expected = world.estimate()

    report = json.loads(cli("report", "--db", db_path, "--json").stdout)

    assert report["counts"] == {"scored": 1_200, "sampled_out": 0, "rejected": 0, "duplicate": 0}
    (estimate,) = (each for each in report["estimates"] if each["dimension"] == FAITHFULNESS)
    names = ("app", "window", "basis", "method", "value", "low", "high", "labels")
    assert [estimate[name] for name in names] == [getattr(expected, name) for name in names]
    assert estimate["period"][1] == "2026-01-05T06:00:00Z"
    assert {each["segment"] for each in report["segments"]} == {"variant=a"}
    (drift,) = report["drift"]
    assert [
        drift[name] for name in ("app", "kl", "ks_p_value", "p_value", "drifted", "topics", "status")
    ] == [*("default", None, None, None, False, [], "insufficient data")]
    alert = next(each for each in report["alerts"] if each["name"] == "RagQualityCollapsed")
    assert (alert["app"], alert["dimension"], alert["ended_at"]) == ("default", FAITHFULNESS, None)
    assert alert["started_at"].startswith("2026-01-05T04:")
    assert "last_alert" not in report["baselines"][0]["period"]


def test_text_shows_estimates_alerts_and_what_is_unarmed(db, db_path, cli):
    world = World(db)
    world.serve(4, variants="[bold]a")
    world.serve(2, 0.4)
    world.analyse()
    text = " ".join(cli("report", "--db", db_path).stdout.split())
    for expected in (
        "1,200 scored",
        "variant=[bold]a",
        "too few labels",
        "unconfirmed",
        "waiting for 50 random",
    ):
        assert expected in text


@pytest.mark.parametrize("variant", ["a", "prompt-2026-03-a", "prompt-2026-03-01-brief-with-citations"])
def test_no_name_is_broken_at_80_columns(db, db_path, cli, variant):
    world = World(db)
    for hours, rate in [(4, 0.9), (1, 0.2), (6, 0.9)]:
        world.serve(hours, rate, variants=variant, labelled=0.1)
    past = [each for each in world.analyse().alerts if each.ended_at]
    text = cli("report", "--db", db_path, env={"COLUMNS": "80"}).stdout
    estimates, _, history = text.partition("Window")[2].partition("Baseline")
    assert {FAITHFULNESS, f"variant={variant}", "Interval", "2,200"} <= set(estimates.split())
    assert {FAITHFULNESS, *(each.name for each in past)} <= set(history.partition("Started")[2].split())
    assert max(map(len, text.splitlines())) <= 80


def test_an_empty_database_reports_nothing_and_a_missing_one_is_an_error(db, db_path, cli):
    assert "no estimates" in cli("report", "--db", db_path).stdout
    assert json.loads(cli("report", "--db", db_path, "--json").stdout)["estimates"] == []
    assert cli("report", "--db", "absent.db").exit_code == 2


@pytest.mark.slow
def test_help_and_report_never_import_torch(db, db_path):
    script = f"""
import sys
from monitor.cli import main
for arguments in (["--help"], ["report", "--db", {str(db_path)!r}]):
    main(arguments, standalone_mode=False)
sys.exit("torch" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
