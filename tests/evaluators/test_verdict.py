import json

import pytest

from monitor.config import Settings
from monitor.evaluators.catalogue import open_evaluators
from monitor.evaluators.contract import Verdict
from monitor.evaluators.running import assess
from monitor.events.labels import definitions
from tests.evaluators.scripted import GOOD, verdict
from tests.fakes import make_event

ANSWER = "It costs $15, ships in <2 days\nand has a 5 year  Warranty. 保修五年。"


async def ask(server, reply, **fields):
    server.script = [reply]
    async with server.evaluator("verdict") as evaluator:
        return await assess(evaluator, make_event(**fields))


async def test_one_call_by_the_definitions_that_people_label_by(server):
    own = {"copy": "It sounds like us."}
    guidelines = {"answer_faithfulness": {"text": "Prices must be exact.", "no": ["About $20, for $24."]}}
    evaluators = {"endpoint": server.url, "model": "judge"}
    settings = Settings.model_validate(
        {"evaluators": evaluators, "events": {"dimensions": own}, "labels": {"guidelines": guidelines}}
    )
    server.script = [verdict(copy="bad")]
    async with open_evaluators(["verdict"], settings, {}) as loaded, server.evaluator("verdict") as plain:
        found = await assess(loaded.evaluators[0], make_event(instructions="Shops close at six."))
    assert found.scores == dict.fromkeys(GOOD, 1) | {"copy": 0}
    [prompt] = server.prompts
    for text in (*definitions(settings).values(), "Prices must be exact.", "About $20", "close at six"):
        assert text in prompt
    async with server.evaluator("verdict", model="other") as other:
        assert len({found.version, plain.version, other.version}) == 3


async def test_only_quotes_that_are_in_the_answer_are_kept(server):
    quotes = ["5", "free shipping", '"&lt;2 days and"', "year warranty", "五年", "5", "", 7, "(*"]
    found = await ask(server, verdict("Made up.", quotes, answer_faithfulness="bad"), answer=ANSWER)
    said = Verdict.of(found)
    assert [each.text for each in said.unsupported] == ["5", "<2 days\nand", "year  Warranty", "五年"]
    assert all(ANSWER[each.start : each.end] == each.text for each in said.unsupported)
    assert said.unsupported[0].start == ANSWER.index("5 year")
    assert (said.model, said.reason, said.labels["answer_faithfulness"]) == ("judge", "Made up.", 0)


async def test_what_does_not_apply_has_no_verdict(server):
    refusal = await ask(server, verdict(unsupported=["You have"], answer_faithfulness="blank"))
    assert (Verdict.of(refusal).labels.keys(), Verdict.of(refusal).unsupported) == (
        {"context_relevance", "answer_relevance"},
        (),
    )
    assert Verdict.of(await ask(server, verdict(), contexts=None)).labels == {"answer_relevance": 1}
    assert "context_relevance" not in server.prompts[-1]


@pytest.mark.parametrize("word", ["Bad", 0, "0", False, "no"])
async def test_a_verdict_as_a_model_without_a_schema_writes_it(server, word):
    assert (await ask(server, verdict(answer_relevance=word))).scores["answer_relevance"] == 0


@pytest.mark.parametrize(
    "reply",
    ["Sure!", {"reason": "Fine."}, *(verdict(answer_relevance=each) for each in ("maybe", 0.5, None, [1]))],
)
async def test_nonsense_is_missing_and_never_bad(server, reply):
    found = await ask(server, reply)
    assert (found.scores, found.failures.keys()) == (dict.fromkeys(GOOD), GOOD.keys())
    assert "unexpected" not in found.failures["answer_relevance"]


async def test_no_schema_bounds_a_list(server):
    server.answer = lambda _: verdict() | {"statements": ["One."], "verdicts": ["yes"], "steps": ["Read."]}
    criteria = {"polite": {"description": "It is courteous."}}
    for name in ("verdict", "deepeval", "polite"):
        async with server.evaluator(name, criteria=criteria) as evaluator:
            await assess(evaluator, make_event(reference="30 days."))
    schemas = json.dumps([request["response_format"] for request in server.requests])
    assert '"array"' in schemas
    assert "minItems" not in schemas
    assert "maxItems" not in schemas
