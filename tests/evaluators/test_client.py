import asyncio
import json
import socket
from email.utils import formatdate
from itertools import accumulate
from unittest.mock import AsyncMock

import pytest

from monitor.config.evaluators import KEY_VARIABLE, EvaluatorSettings, base_url
from monitor.errors import InputError
from monitor.evaluators.llm.client import ChatClient, EndpointError, retry_after
from monitor.evaluators.llm.replies import ReplyError, Usage
from monitor.evaluators.running import assess
from tests.evaluators.scripted import GRADES, Raw, says
from tests.fakes import make_event

HELLO = [{"role": "user", "content": "Hello"}]
GOOD = json.dumps(GRADES)
SCORES = {"correctness": 1.0, "completeness": 0.8, "groundedness": 0.6, "relevance": 0.0}


def connect(server, **options):
    return ChatClient(server.settings(**options).evaluators)


async def test_sends_temperature_zero_the_model_and_the_key(server, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "sesame\n")
    async with connect(server) as client:
        reply = await client.complete(HELLO)
    assert server.requests == [{"model": "judge", "messages": HELLO, "temperature": 0, "max_tokens": 1024}]
    assert server.headers[0]["Authorization"] == "Bearer sesame"
    assert reply.usage == client.usage == Usage(1, 100, 20)
    assert reply.usage.cost(EvaluatorSettings(input_price=2, output_price=10)) == pytest.approx(0.0004)


async def test_another_services_key_is_not_sent(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not for this endpoint")
    async with connect(server) as client:
        await client.complete(HELLO)
    assert "Authorization" not in server.headers[0]


async def test_retry_after_holds_back_every_request(server):
    server.script = [Raw(429, headers={"Retry-After": "0.3"})]
    async with connect(server, retries=0) as client:
        with pytest.raises(ReplyError, match="429"):
            await client.complete(HELLO)
        await client.complete(HELLO)
    assert server.times[1] - server.times[0] >= 0.3


async def test_a_very_long_pause_is_honoured_without_waiting(server):
    server.script = [Raw(429, headers={"Retry-After": "3600"})]
    async with connect(server) as client:
        with pytest.raises(EndpointError, match="pause of"):
            await client.complete(HELLO)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("header", "wait"), [("7", 7), (formatdate(1030, usegmt=True), 30), ("-1", 0), ("nan", 0), ("soon", 0)]
)
def test_retry_after_is_seconds_or_a_date(header, wait):
    assert retry_after({"Retry-After": header}, now=1000) == wait


async def test_passing_faults_are_retried_and_counted(server):
    server.script = [Raw(429), Raw(500), Raw(None)]
    async with connect(server) as client:
        assert (await client.complete(HELLO)).json() == GRADES
    assert client.usage.calls == 4


async def test_concurrency_is_bounded(server):
    server.answer = lambda _: says("ok", delay=0.1)
    meter = AsyncMock()
    async with ChatClient(server.settings(concurrency=3).evaluators, meter) as client:
        await asyncio.gather(*(client.complete(HELLO) for _ in range(9)))
    assert server.most_in_flight == 3
    # A request that waits for its turn must not hold a part of the budget yet.
    assert max(accumulate(1 if name == "reserve" else -1 for name, *_ in meter.method_calls)) == 3


@pytest.mark.parametrize(
    ("refusals", "left"),
    [
        (
            ["logprobs are not supported", "bad response_format", "use max_completion_tokens"],
            {"temperature", "max_completion_tokens"},
        ),
        (
            ["'temperature' does not support 0", "logprobs?", "Unsupported parameter: 'max_tokens'"],
            {"response_format", "max_completion_tokens"},
        ),
        (
            ["max_tokens: extra field", "max_completion_tokens: extra field"],
            {"temperature", "response_format", "logprobs", "top_logprobs"},
        ),
    ],
)
async def test_refused_options_are_dropped_for_good(server, refusals, left):
    server.script = [Raw(400, {"error": text}) for text in refusals]
    async with connect(server, retries=0) as client:
        for _ in range(2):
            await client.complete(HELLO, schema={"type": "object"}, logprobs=True)
    assert len(server.requests) == len(refusals) + 2
    assert server.requests[-1].keys() == {"model", "messages", *left}


async def test_an_option_stays_when_an_error_only_mentions_it(server):
    too_long = Raw(400, "'max_tokens' is too large: the maximum context length is 4096")
    server.script = [too_long, GRADES, Raw(400, "filtered: 'the temperature of the kettle'")]
    async with connect(server) as client:
        outcomes = [await asyncio.gather(client.complete(HELLO), return_exceptions=True) for _ in range(4)]
    assert [isinstance(outcome, ReplyError) for (outcome,) in outcomes] == [True, False, True, False]
    assert server.requests[-1] == server.requests[0]


async def test_azure_gets_its_key_header_and_api_version(server, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "sesame")
    server.route = "/openai/deployments/judge/chat/completions?api-version=2024-10-21"
    async with connect(server, endpoint=server.url.removesuffix("/v1") + server.route) as client:
        assert (await client.complete(HELLO)).json() == GRADES
    assert (server.headers[0]["api-key"], server.headers[0]["Authorization"]) == ("sesame", None)
    with pytest.raises(ValueError, match=KEY_VARIABLE):
        base_url(f"{server.url}?api-version=1&key=sesame")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("context", "counted", "is_cut"),
    [
        ("We open at noon. " * 900, 4_700, False),
        ("We open at noon. " * 900, None, False),
        ("We open at noon. " * 900, 3_000, True),
        ("We open at noon. " * 400, 2_048, True),
        ("We open at noon. " * 900, 2_050, True),
        ("我们周日中午开门。" * 900, 1_500, True),
        ("Open" + " " * 9_000 + "-" * 9_000, 400, False),
    ],
    ids=range(7),
)
async def test_a_prompt_that_the_server_cut_short_gives_no_verdict(server, context, counted, is_cut):
    server.script = [says(GRADES, usage={"prompt_tokens": counted})]
    async with server.evaluator("rubric") as rubric:
        assessment = await assess(rubric, make_event(contexts=(context,)))
    assert assessment.scores == (dict.fromkeys(SCORES) if is_cut else SCORES)
    assert ("cut the prompt short" in str(assessment.failures)) == is_cut


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Raw(401, "the key sesame is wrong"), KEY_VARIABLE),
        (Raw(404), "check the URL and the model"),
        (Raw(307, headers={"Location": "/elsewhere"}), "check the URL"),
    ],
)
async def test_a_wrong_setup_is_named_and_not_retried(server, reply, message):
    server.script = [reply]
    async with connect(server) as client:
        with pytest.raises(EndpointError, match=message) as raised:
            await client.complete(HELLO)
    assert len(server.requests) == 1
    assert "sesame" not in str(raised.value)


async def test_an_endpoint_that_is_away(server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with connect(server, endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}") as client:
            with pytest.raises(EndpointError, match="cannot connect"):
                await client.complete(HELLO)
    assert client.usage.tokens == 0


async def test_the_only_model_needs_no_name(server):
    async with connect(server, model=None) as client:
        assert client.model == "judge"
    server.models = ["a", "b"]
    with pytest.raises(InputError, match="several models"):
        await connect(server, model=None).__aenter__()


async def test_tokens_are_guessed_where_the_endpoint_does_not_count(server):
    server.script = [says("x" * 300, usage=None)]
    async with connect(server) as client:
        usage = (await client.complete(HELLO)).usage
    assert usage.input_tokens > 0
    assert usage.output_tokens == 100


@pytest.mark.parametrize("tail", ["", "/", "/v1/", "/v1/chat/completions"])
def test_endpoints_as_people_write_them(tail):
    assert base_url(f"http://127.0.0.1:8080{tail}") == "http://127.0.0.1:8080/v1"


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(GRADES | {"reason": None, "correctness": {"score": 5, "reason": "True."}}),
        f"```json\n{GOOD}\n```",
        f"Here are my {{grades}}:\n{GOOD}\nI hope that helps {{!}}",
        f'<think>Maybe {{"correctness": 1}}</think>{GOOD}',
        GOOD.replace("5", '"5"').replace("Fine.", "Two\nlines"),
    ],
)
async def test_json_is_found_in_what_surrounds_it(server, text):
    server.script = [says(text)]
    async with server.evaluator("rubric") as rubric:
        assert (await assess(rubric, make_event())).scores == SCORES


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Raw(429), "answered 429"),
        (Raw(500), "answered 500"),
        (Raw(400, "over the context length"), "too long for the model"),
        (Raw(None), "connection failed"),
        (says(GOOD, delay=1.5), "no reply within 300ms"),
        (says(GOOD[:-9], finish="length"), "cut off"),
        (says(f'{{"quoted": {GOOD}, "correctness": ', finish="length"), "cut off"),
        (says(""), "empty"),
        (says(None), "empty"),
        (says("{}"), "correctness is not valid"),
        (says("Five out of five."), "not JSON"),
        (Raw(body="<html>"), "not a chat completion"),
        (Raw(body={"choices": []}), "not a chat completion"),
        *(
            (says(GRADES | {"relevance": bad}), "relevance is not valid")
            for bad in (6, -1, None, True, "high")
        ),
        (says(GRADES | {"relevance": float("nan")}), "relevance is not valid"),
    ],
)
async def test_a_bad_reply_is_a_missing_assessment(server, reply, reason):
    server.answer = lambda _: reply
    async with server.evaluator("rubric", timeout="300ms" if reply.delay else "1m", retries=1) as rubric:
        assessment = await assess(rubric, make_event())
    assert assessment.scores == dict.fromkeys(SCORES)
    assert reason in assessment.failures["correctness"]
