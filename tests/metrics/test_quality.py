import shutil
import subprocess
from types import SimpleNamespace

import pytest
from prometheus_client import generate_latest

from monitor.analysis.engine import Engine
from monitor.analysis.snapshot import Snapshot
from monitor.metrics.quality import quality_families
from tests.analysis.world import FAITHFULNESS, World, at


def values(snapshot, name, **labels):
    families = quality_families(snapshot)
    samples = (sample for family in families for sample in family.samples)
    return [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]


@pytest.fixture
def troubled(db):
    world = World(db)
    world.serve(4, labelled=0.2, variants='a "quoted"\nname')
    world.serve(2, 0.4, labelled=0.2)
    world.engine.check_ingest(at(6))
    world.engine.check_ingest(at(9))
    return world.analyse()


def test_an_estimate_that_does_not_exist_is_left_out(db):
    world = World(db)
    world.serve(1)
    snapshot = world.analyse()
    assert values(snapshot, "rag_quality_estimate") == values(snapshot, "rag_quality_ci_low") == []
    assert values(snapshot, "rag_drift_kl") == values(snapshot, "rag_baseline_quality") == []
    assert values(snapshot, "rag_quality_info", basis="none") == [1, 1, 1]
    assert values(snapshot, "rag_alert_armed", alert="RagQualityRegressed") == [0, 0, 0]
    assert list(quality_families(Snapshot())) == []


def test_estimates_and_the_numbers_behind_an_alert_are_exported(troubled):
    estimate = troubled.estimate("default", FAITHFULNESS)
    assert values(troubled, "rag_quality_ci_high", dimension=FAITHFULNESS, segment="") == [estimate.high]
    alert = {"alert": "RagQualityRegressed", "dimension": FAITHFULNESS, "severity": "critical"}
    assert values(troubled, "rag_alert_firing", **alert) == [1]
    assert values(troubled, "rag_alert_value", **alert) < values(troubled, "rag_alert_baseline", **alert)


def test_a_held_alert_is_exported_once_it_is_released_and_then_through_any_backlog(db):
    world = World(db)
    world.serve(4)
    world.serve(2, 0.2)
    world.engine = Engine(db, world.settings, live=True)
    held = world.analyse(backlog=True)
    assert (bool(held.firing), sum(values(held, "rag_alert_firing"))) == (True, 0)
    assert values(held, "rag_unwatched", app="default", reason="backlog") == [1]
    world.analyse()
    world.serve(1, 0.2)
    assert sum(values(world.analyse(backlog=True), "rag_alert_firing", alert="RagQualityCollapsed")) == 1
    assert values(world.snapshot(), "rag_unwatched") == []


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_finds_nothing_and_no_series_is_doubled(troubled):
    text = generate_latest(SimpleNamespace(collect=lambda: quality_families(troubled)))
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    series = [line.rpartition(b" ")[0] for line in text.splitlines() if not line.startswith(b"#")]
    assert len(series) == len(set(series))
