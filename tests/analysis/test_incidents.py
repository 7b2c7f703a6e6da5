import itertools

import pytest

from monitor.analysis.diagnosis.review import explained
from monitor.analysis.incidents import find_incident, group_alerts, incidents_of
from monitor.analysis.results import Alert
from monitor.config.analysis import AnalysisSettings
from monitor.errors import InputError
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, CONTEXT_RELEVANCE
from monitor.times import HOUR
from tests.analysis.world import World, at

_ids = itertools.count(1)


def alert(name, dimension, onset, started, ended=None, app="default", measure="judge_mean"):
    times = {"onset": onset * HOUR, "started_at": started * HOUR, "ended_at": ended and ended * HOUR}
    return Alert(id=next(_ids), name=f"Rag{name}", app=app, dimension=dimension, measure=measure, **times)


def grouped(*alerts):
    return group_alerts(alerts, AnalysisSettings())


def test_the_alerts_of_one_outage_are_one_incident_led_by_the_contexts():
    (incident,) = grouped(
        alert("RetrievalFailing", None, 10, 10.2, 15, measure="failed_retrieval_rate"),
        alert("BottomDecileDropped", ANSWER_RELEVANCE, 2, 10.3, 16),
        alert("QualityCollapsed", ANSWER_RELEVANCE, 10, 10.4, 15),
        alert("QualityCollapsed", CONTEXT_RELEVANCE, 10, 10.5, 15),
        alert("GoldStale", ANSWER_RELEVANCE, 11, 11),
        alert("IngestSilent", None, 11, 12),
    )
    assert (incident.dimension, len(incident.alerts)) == (CONTEXT_RELEVANCE, 5)
    assert (incident.began_at / HOUR, incident.ended_at / HOUR, incident.severity) == (10, 16, "critical")


def test_other_apps_later_falls_and_unrelated_ones_are_apart():
    found = grouped(
        alert("JudgeScoreDropped", ANSWER_FAITHFULNESS, 10, 11, 20),
        alert("JudgeScoreDropped", ANSWER_FAITHFULNESS, 10, 11, 20, app="other"),
        alert("JudgeScoreDropped", ANSWER_FAITHFULNESS, 30, 31),
        alert("JudgeScoreDropped", CONTEXT_RELEVANCE, 90, 91),
        alert("QualityRegressed", ANSWER_FAITHFULNESS, 33, 95),
        alert("QueryDrift", None, 1, 2),
    )
    assert [(len(each.alerts), each.confirmed) for each in found] == [(1, 0), (1, 0), (2, 1), (1, 0)]


def test_a_fall_and_its_recovery_are_found_by_any_of_their_alerts(db):
    world = World(db)
    for hours, rate in [(8, 0.9), (3, 0.4), (12, 0.9)]:
        world.serve(hours, rate)
    alerts = world.analyse().alerts
    (incident,) = {find_incident(db, world.settings.analysis, each.id) for each in alerts}
    assert len(incident.alerts) > 1
    assert at(7.5) < incident.began_at < at(8.5) < at(11) < incident.ended_at
    with pytest.raises(InputError, match=f"no incident 99: the latest are {incident.id}"):
        find_incident(db, world.settings.analysis, 99)


@pytest.mark.parametrize(
    ("acts", "end"),
    [
        ([(6, 0.4), (16, 0.9)], 18),
        ([(2, 0.1), (6, 0.65), (16, 0.9)], 20),  # A mild fall after a collapse is still a fall.
        ([(3, 0.3), (1, 0.9), (3, 0.3), (16, 0.9)], 19),
        ([(6, 0.4)], None),
        ([(3, 0.1), (3, 0.5)], None),
    ],
)
def test_a_fall_ends_when_the_scores_come_back_and_not_when_its_alerts_clear(db, acts, end):
    world = World(db)
    for hours, rate in [(12, 0.9), *acts]:
        world.serve(hours, rate, per_hour=100)
    world.analyse()
    (incident,) = explained(db, world.settings, incidents_of(db, world.settings.analysis))
    assert incident.began_at == pytest.approx(at(12), abs=HOUR / 4, rel=0)
    assert incident.fall_ended_at == (end and pytest.approx(at(end), abs=HOUR / 2, rel=0))
