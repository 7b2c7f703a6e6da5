import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from dev import staged
from dev.harness import daemon_settings
from monitor.analysis.diagnosis import traffic_sample
from monitor.analysis.diagnosis.attribution import Groups, Timeline, culprits
from monitor.analysis.diagnosis.diagnose import diagnose
from monitor.analysis.diagnosis.findings import with_values
from monitor.analysis.results import Alert
from monitor.events.event import ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE, document_names
from tests.fakes import store_scored
from tests.web.support import HOUR, START, SUBJECTS, bad_release, traffic

ONSET = START + 10 * HOUR
ALERT = Alert(
    id=1,
    name="RagJudgeScoreDropped",
    app="default",
    dimension=ANSWER_FAITHFULNESS,
    measure="judge_mean",
    started_at=ONSET,
    ended_at=None,
)


def unchanged(fields, chance):
    pass


@pytest.fixture
def diagnosed(db, db_path):
    def run(change, alert=ALERT, count=300, before=unchanged, segment_by=(), **options):
        store_scored(db, [*traffic(300, START, 10, before), *traffic(count, ONSET, 5, change, **options)])
        settings = daemon_settings(db_path, analysis={"segment_by": segment_by})
        found = diagnose(db, settings, alert, (ONSET, ONSET + 5 * HOUR))
        return replace(found, suspects=with_values(db, found.suspects))

    return run


def suspects(diagnosis):
    return [each.name for each in diagnosis.suspects]


def lose_contexts(fields):
    fields["scores"] |= {CONTEXT_RELEVANCE: 0.05, ANSWER_FAITHFULNESS: 0.1}


def invent(fields, chance, share=0.5):
    if chance.random() < share:
        fields["scores"][ANSWER_FAITHFULNESS] = 0.1


def test_a_release_that_makes_things_up_is_generation(diagnosed):
    found = diagnosed(bad_release, segment_by=["tenant"])
    assert (found.cause, suspects(found)) == ("generation", ["variant=v2"])
    for kind in ("variant", "segment", "topic"):
        assert sum(change.part for change in found.changes if change.kind == kind) == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("canary_hours", [0, 1])
@pytest.mark.parametrize("key", ["variant", "prompt"])
def test_a_release_that_took_all_the_traffic_is_named(diagnosed, canary_hours, key):
    def roll_out(fields, chance):
        if fields["timestamp"] >= ONSET + canary_hours * HOUR or chance.random() < 0.05:
            (fields if key == "variant" else fields["metadata"])[key] = "v2"
            invent(fields, chance)

    assert suspects(diagnosed(roll_out)) == [f"{key}=v2"]


def test_a_bad_release_is_named_although_its_successor_is_as_bad(diagnosed):
    def roll_out(fields, chance):
        fields["variant"] = "v2" if fields["timestamp"] < ONSET + 2 * HOUR else "v3"
        invent(fields, chance)

    assert suspects(diagnosed(roll_out)) == ["variant=v2"]


def test_a_release_that_was_healthy_until_everything_fell_is_not_named(diagnosed):
    def release(fields, _):
        fields["variant"] = "v2" if fields["timestamp"] > ONSET - 3 * HOUR else "v1"

    found = diagnosed(
        lambda fields, chance: (release(fields, chance), invent(fields, chance)), before=release
    )
    assert (found.cause, suspects(found)) == ("generation", [])


@pytest.mark.parametrize("with_ids", [True, False])
def test_the_bad_document_is_told_from_a_popular_one_beside_it(diagnosed, with_ids):
    def retrieve(fields, chance):
        own = f"doc-{chance.randrange(8)}"
        ids = (own, "popular") if own == "doc-3" or chance.random() < 0.3 else (own,)
        fields |= {
            "contexts": tuple(f"Text of {each}." for each in ids),
            "context_ids": ids if with_ids else None,
        }
        return own == "doc-3"

    found = diagnosed(
        lambda fields, chance: retrieve(fields, chance) and invent(fields, chance, 0.9), before=retrieve
    )
    (name,) = document_names(["Text of doc-3."], ["doc-3"] if with_ids else None)
    assert suspects(found) == [f"document={name}"]


def test_a_key_outside_segment_by_is_searched_among_odd_metadata_and_past_one_that_was_always_bad(diagnosed):
    def usual(fields, chance):
        odd = {f"key-{chance.randrange(200)}": chance.randrange(2) for _ in range(20)}
        fields["metadata"] |= odd | {
            "id": chance.random(),
            "list": [1],
            "deep": {"a": 1},
            "none": None,
            "": "",
        }
        if fields["metadata"]["tenant"] == "north":
            invent(fields, chance, 0.7)

    def fall(fields, chance):
        usual(fields, chance)
        if fields["metadata"]["tenant"] == "east" and chance.random() < 0.6:
            lose_contexts(fields)

    found = diagnosed(fall, before=usual)
    assert (found.cause, suspects(found)) == ("retrieval", ["tenant=east"])


def test_two_tenants_that_fell_are_both_named(diagnosed):
    def spread(fields, chance):
        fields["metadata"]["tenant"] = chance.choice("abcdefgh")

    def fall(fields, chance):
        spread(fields, chance)
        invent(fields, chance, 0.9 * (fields["metadata"]["tenant"] in "ab"))

    assert sorted(suspects(diagnosed(fall, before=spread))) == ["tenant=a", "tenant=b"]


def test_a_new_topic_that_the_index_lacks_is_named_by_its_words(diagnosed):
    found = diagnosed(
        lambda fields, _: "holiday" in fields["query"] and lose_contexts(fields), subjects=SUBJECTS
    )
    (suspect,) = suspects(found)
    assert (found.cause, set(suspect.split(", "))) == ("retrieval", {"holiday", "hotel"})


def test_a_tiny_canary_is_found_in_a_period_too_long_to_read(diagnosed, monkeypatch):
    for name, value in [("_SIZE", 150), ("_SLICES", 10), ("_ROWS_A_SLICE", 100)]:
        monkeypatch.setattr(traffic_sample, name, value)

    def canary(fields, chance):
        if chance.random() < 0.03:
            fields["variant"] = "v2"
            invent(fields, chance, 1)

    found = diagnosed(canary, replace(ALERT, segment="variant=v2"), count=1_200)
    assert (found.cause, suspects(found)) == ("generation", ["variant=v2"])
    assert found.suspects[0].share == pytest.approx(0.03, abs=0.015)
    assert found.period[0] < ONSET + HOUR / 2


def test_two_faults_at_once_are_both(diagnosed):
    found = diagnosed(
        lambda fields, chance: lose_contexts(fields) if chance.random() < 0.3 else bad_release(fields, chance)
    )
    assert found.cause == "both"


def test_refusals_despite_good_contexts_are_generation(diagnosed):
    alert = replace(ALERT, name="RagRefusalsRose", dimension=None, measure="refusal_rate")
    found = diagnosed(lambda fields, chance: fields["metadata"].update(refusal=chance.random() < 0.3), alert)
    assert (found.cause, found.signal) == ("generation", "refusals")


def test_healthy_traffic_blames_nothing(diagnosed):
    found = diagnosed(lambda fields, _: fields.update(variant="v2"))
    assert (found.cause, {change.part for change in found.changes}) == ("unclear", {None})
    assert found.suspects == ()


def test_one_bad_question_asked_often_is_too_little_to_go_on(diagnosed):
    found = diagnosed(lambda fields, _: (fields.update(query="Why?"), lose_contexts(fields)))
    assert (found.cause, found.shifts, "distinct questions" in found.explanation) == ("unclear", (), True)


def test_an_alert_with_no_stored_events_is_unclear(db, db_path):
    assert diagnose(db, daemon_settings(db_path), ALERT, (ONSET, ONSET + HOUR)).cause == "unclear"


@pytest.mark.slow
def test_looking_at_many_groups_names_no_more_false_suspects():
    """Small falls of everything, in which some of 300 groups always look guilty by chance."""
    rng, during = np.random.default_rng(0), np.arange(400) >= 200
    members = csr_array(rng.random((300, 400)) < rng.uniform(0.03, 0.3, (300, 1)), dtype=float)

    def named(looks):
        groups = Groups(members, np.full(300, looks), np.zeros(300, dtype=bool), np.zeros(300))
        falls = (1.0 * (rng.random(400) < np.where(during, 0.15, 0.05)) for _ in range(60))
        return np.mean(
            [bool(culprits(Timeline(harm, ~during, during, 0.05), groups, 0.05)) for harm in falls]
        )

    assert named(looks=300) <= 0.05
    assert named(looks=1) > 0.8


@pytest.mark.slow
def test_a_fall_that_only_labels_show_gets_its_suspect_from_them(db):
    truth = staged.stage(db, "labels only", 0)
    (incident,) = staged.found_incidents(db)
    assert {alert.name for alert in incident.falls} == {"RagQualityRegressed"}
    assert (incident.basis, incident.cause) == ("labels", "generation")
    assert truth.is_culprit(incident.suspects[0])
    (stored,) = db["findings"].rows
    assert json.loads(stored["finding"])["suspects"][0]["value"] is None
