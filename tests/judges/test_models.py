import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import save_file
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from monitor.config.judges import JudgeSettings
from monitor.errors import InputError, MonitorError
from monitor.events.event import ANSWER_FAITHFULNESS, CONTEXT_RELEVANCE
from monitor.judges import card, gpu, hub
from monitor.judges.card import Blueprint, Calibration, Card, find_judge, write_card
from monitor.judges.loading import Loader
from monitor.judges.models.cache import BatchCache
from monitor.judges.models.classifier import Classifier, Runner
from monitor.judges.models.deltas import apply_delta, compact, save_delta
from monitor.judges.models.int8 import Int8Linear
from monitor.judges.models.reader import SpanClassifier
from monitor.judges.models.runtime import Runtime
from monitor.judges.text.pairs import Pair
from tests.judges.tiny import save_tiny_model, save_tiny_reader

pytestmark = pytest.mark.slow

CPU = JudgeSettings(device="cpu")
PAIRS = [Pair("a cat", "the cat sat on a mat"), Pair("why", "no"), Pair("is it 30 days", "it is 9 days")]


def runner(source, dimension=ANSWER_FAITHFULNESS, settings=CPU):
    return Runner(Classifier(find_judge(dimension, source, settings), settings), Runtime.choose(settings))


@pytest.mark.parametrize("kind", ["bert", "electra", "deberta-v2"])
def test_an_nli_model_gives_the_probability_that_transformers_does(tmp_path, kind):
    folder = save_tiny_model(tmp_path, ("contradiction", "ENTAILMENT", "neutral"), kind)
    model, tokenizer = (
        AutoModelForSequenceClassification.from_pretrained(folder),
        AutoTokenizer.from_pretrained(folder),
    )
    expected = [
        model(**tokenizer(p.text, p.subject, return_tensors="pt")).logits.softmax(1)[0, 1].item()
        for p in PAIRS
    ]
    assert torch.tensor(runner(folder).logits(PAIRS)).sigmoid().tolist() == pytest.approx(expected, abs=1e-4)


def reader_runner(folder):
    blueprint = Blueprint(Card(dimension=ANSWER_FAITHFULNESS, base=folder), hub.locate(folder), None, "")
    return Runner(SpanClassifier(blueprint, CPU), Runtime.choose(CPU))


def test_a_reader_judges_a_subject_and_its_spans_as_the_layers_of_transformers_do(tmp_path):
    folder = save_tiny_reader(tmp_path)
    model = AutoModelForSequenceClassification.from_pretrained(folder)
    text, subject = "a b c d e f g h " * 27, "x y z 1 2"
    hidden = model.deberta(
        AutoTokenizer.from_pretrained(folder)(text, subject, return_tensors="pt").input_ids
    )[0][0, -6:-1]
    logits = model.classifier(model.pooler(torch.cat([hidden.mean(0, keepdim=True), hidden])[:, None]))
    whole, *tokens = (logits[:, 0] - logits[:, 1]).tolist()
    pairs = [Pair(subject, text, spans=((0, 5), (6, 9))), Pair(subject, text), Pair("q", text * 2)]
    spans, found, _ = reader_runner(folder).span_logits(pairs)
    assert [*spans, *found] == pytest.approx([min(tokens[:3]), min(tokens[3:]), whole], abs=0.01)


@pytest.mark.parametrize(("dtype", "gap"), [(torch.float32, 1e-4), (torch.bfloat16, 0.05)])
def test_a_reader_is_not_moved_by_padding_or_by_half_precision(tmp_path, dtype, gap):
    reader = reader_runner(save_tiny_reader(tmp_path))._classifier
    rows = reader.tokenize([Pair("x y z", "a b c d e f g " * times) for times in (60, 1, 31)])
    with torch.inference_mode():
        alone = [reader([row])[0, 0].item() for row in rows]
        with Runtime(torch.device("cpu"), dtype, 1024).precision():
            assert reader(rows)[:, 0].tolist() == pytest.approx(alone, abs=gap)


def test_every_span_of_a_subject_too_long_for_a_reader_is_judged(tmp_path):
    subject = "a " * 2000
    spans = tuple((start, start + 1) for start in range(0, len(subject), 2))
    (logits,) = reader_runner(save_tiny_reader(tmp_path)).span_logits([Pair(subject, "b", spans=spans)])
    assert len(logits) == 2000
    assert abs(logits).max() < 100


def test_a_pair_too_long_for_the_memory_is_read_in_halves(tmp_path, monkeypatch):
    folder, halves = save_tiny_reader(tmp_path), ["ab " * 60, "cd " * 60]
    expected = reader_runner(folder).logits([Pair("x", text) for text in halves])
    forward, room = SpanClassifier.forward, 200

    def on_a_small_card(self, batch):
        if sum(len(tokens.ids) for tokens in batch) > room:
            raise torch.OutOfMemoryError
        return forward(self, batch)

    monkeypatch.setattr(SpanClassifier, "forward", on_a_small_card)
    pairs = [Pair("x", halves[0]), Pair("x", "".join(halves))]
    assert reader_runner(folder).logits(pairs) == pytest.approx([expected[0], max(expected)], abs=1e-4)
    room = 0
    with pytest.raises(MonitorError, match="out of cpu memory"):
        reader_runner(folder).logits(pairs)


def test_a_gpus_batch_of_the_longest_rows_needs_no_tensor_of_a_gigabyte(tmp_path):
    class Sizes(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if isinstance(result := function(*args, **kwargs or {}), torch.Tensor):
                sizes.append(result.nbytes)
            return result

    reader, sizes = reader_runner(save_tiny_reader(tmp_path))._classifier.to("meta"), []
    ids = torch.zeros(32_768 // reader.longest, reader.longest, dtype=torch.long, device="meta")
    with Sizes():
        reader.encoder(reader.model, ids, ids == 0, torch.zeros(1, device="meta"), 1)
    assert max(sizes) < 2**30


def test_a_pair_too_long_for_the_model_is_read_to_its_end(tmp_path):
    scorer = runner(save_tiny_model(tmp_path))
    first, second = "ab " * 60, "cd " * 60
    halves = scorer.logits([Pair("x", first * 2), Pair("x", second * 2)])
    both_orders = scorer.logits([Pair("x", first * 2 + second * 2), Pair("x", second * 2 + first * 2)])
    assert halves[0] != pytest.approx(halves[1])
    assert both_orders == pytest.approx([max(halves)] * 2, abs=1e-4)


def test_unknown_outputs_are_named_with_the_setting_that_picks_one(tmp_path):
    folder = save_tiny_model(tmp_path, ("fine", "made_up"))
    with pytest.raises(InputError, match=r"fine, made_up.*judges\.good_labels"):
        runner(folder)
    good, bad = (runner(folder, settings=JudgeSettings(good_labels=[name])) for name in ("fine", "made_up"))
    assert good.logits(PAIRS) == pytest.approx([-logit for logit in bad.logits(PAIRS)])


def test_remote_code_is_not_run_unasked(tmp_path):
    folder = save_tiny_model(tmp_path / "model")
    config = tmp_path / "model/config.json"
    own_code = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | own_code))
    (tmp_path / "model/own.py").write_text("open('ran', 'w')")
    with pytest.raises(InputError, match=r"judges\.trust_remote_code"):
        runner(folder)
    assert not (tmp_path / "ran").exists()


def test_an_encoder_without_a_head_is_no_judge():
    with pytest.raises(InputError, match="no trained classifier"):
        runner(card.EMBEDDERS["fast"])


@pytest.mark.parametrize("source", ["./nowhere", "not a name"])
def test_a_wrong_source_is_named(source):
    with pytest.raises(InputError, match=source):
        hub.locate(source)


def test_a_cached_model_needs_no_network(monkeypatch):
    online = hub.locate(card.RERANKER)
    monkeypatch.setattr(hub, "_download", lambda *_: pytest.fail("it asked the hub"))
    assert hub.locate(card.RERANKER) == online


def test_the_version_follows_weights_calibration_and_preprocessing(tmp_path, monkeypatch):
    def version(base, **fields):
        write_card(tmp_path / "judge", Card(dimension=CONTEXT_RELEVANCE, base=base, **fields))
        return find_judge(CONTEXT_RELEVANCE, str(tmp_path / "judge"), CPU).version

    base = save_tiny_model(tmp_path / "a")
    versions = [version(base), version(save_tiny_model(tmp_path / "b", seed=1))]
    assert version(save_tiny_model(tmp_path / "same")) == versions[0]
    versions.append(version(base, calibration=Calibration(slope=2)))
    save_delta(tmp_path / "judge" / card.DELTA_FILE, {"w": torch.ones(2)}, {"w": torch.zeros(2)})
    versions.append(version(base))
    monkeypatch.setattr(card, "PREPROCESSING", card.PREPROCESSING + 1)
    assert len({*versions, version(base)}) == 5


def test_a_delta_restores_the_weights_closely_in_a_seventh_of_the_space(tmp_path):
    torch.manual_seed(0)
    base, trained = torch.nn.Linear(256, 256), torch.nn.Linear(256, 256)
    distance = (trained.weight - base.weight).norm()
    save_delta(tmp_path / "delta", trained.state_dict(), base.state_dict())
    apply_delta(tmp_path / "delta", base)
    assert (trained.weight - base.weight).norm() < 0.12 * distance
    assert torch.allclose(trained.bias, base.bias, atol=1e-6)
    assert (tmp_path / "delta").stat().st_size < 256 * 256 * 4 / 7


@pytest.mark.parametrize("cores", [1, 2])
def test_batches_are_sorted_fit_the_budget_and_halve_when_memory_runs_out(cores, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(cores)
    runtime = Runtime(torch.device("cpu"), torch.float32, token_budget=800)
    lengths, done = [10, 100, 20, 90] * 10, []

    def forward(rows):
        tokens = len(rows) * max(lengths[row] for row in rows)
        if tokens > 250:
            raise torch.OutOfMemoryError
        done.append([lengths[row] for row in rows])
        return torch.tensor(rows)

    assert runtime.map_batches(lengths, forward).tolist() == list(range(40))
    assert all(max(batch) - min(batch) <= 10 for batch in done)
    assert runtime.token_budget == 200
    if cores == 1:  # Several cores end their batches in any order.
        assert [length for batch in done for length in batch] == sorted(lengths, reverse=True)
    with pytest.raises(MonitorError, match="single text"):
        runtime.shrink(torch.OutOfMemoryError(), rows=1, length=300)
    with pytest.raises(RuntimeError, match="another fault"):
        runtime.shrink(RuntimeError("another fault"), rows=8, length=10)


def test_each_core_takes_whole_batches_and_other_threads_keep_every_core():
    runtime, before = Runtime(torch.device("cpu"), torch.float32, token_budget=10), torch.get_num_threads()

    def cores_used(batches):
        return set(
            runtime.map_batches([10] * batches, lambda _: torch.tensor([torch.get_num_threads()])).tolist()
        )

    torch.set_num_threads(2)
    try:
        assert (cores_used(8), cores_used(1)) == ({1}, {2})
        with ThreadPoolExecutor(1) as later:
            assert later.submit(cores_used, 1).result() == {2}
    finally:
        torch.set_num_threads(before)


def test_half_precision_keeps_scores_close(tmp_path):
    classifier = Classifier(find_judge(ANSWER_FAITHFULNESS, save_tiny_model(tmp_path), CPU), CPU)
    full, half = (
        torch.tensor(Runner(classifier, Runtime(torch.device("cpu"), dtype, 1024)).logits(PAIRS)).sigmoid()
        for dtype in (torch.float32, torch.bfloat16)
    )
    assert 0 < (full - half).abs().max() < 0.02


@pytest.mark.parametrize(
    ("precision", "has_bfloat16", "of_reader", "of_others"),
    [
        ("auto", False, torch.float32, torch.float32),
        ("auto", True, torch.bfloat16, torch.float32),
        ("float32", True, torch.float32, torch.float32),
        ("bfloat16", False, torch.bfloat16, torch.bfloat16),
    ],
)
def test_precision_follows_the_processor_unless_set(
    monkeypatch, precision, has_bfloat16, of_reader, of_others
):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: has_bfloat16)
    loader = Loader(JudgeSettings(device="cpu", precision=precision))
    other = Card(dimension=ANSWER_FAITHFULNESS, base="any")
    reader = other.model_copy(update={"reader": card.Reader(ranker="any", finder="any")})
    assert [loader.runtime_for(each).dtype for each in (reader, other)] == [of_reader, of_others]


@pytest.mark.parametrize(
    ("precision", "instructions", "of_shipped", "of_own", "of_reader"),
    [
        ("auto", "DEFAULT", False, False, False),
        ("auto", "AVX2", True, False, True),
        ("auto", "AVX512", True, False, True),
        ("int8", "AVX2", True, True, True),
        ("float32", "AVX2", False, False, False),
    ],
)
def test_only_weights_that_are_known_to_bear_it_take_int8_unasked(
    tmp_path, monkeypatch, precision, instructions, of_shipped, of_own, of_reader
):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    settings = JudgeSettings(profile="fast", device="cpu", precision=precision)

    def takes_int8(blueprint):
        with patch.object(Int8Linear, "forward", autospec=True, side_effect=Int8Linear.forward) as product:
            Loader(settings).runner(blueprint).logits(PAIRS)
        return product.called

    shipped = find_judge(CONTEXT_RELEVANCE, "shipped", settings)
    save_file({"model.classifier.bias": torch.ones(1)}, tmp_path / "delta")
    trained = replace(shipped, delta=tmp_path / "delta")
    other = find_judge(ANSWER_FAITHFULNESS, save_tiny_reader(tmp_path / "other"), settings)
    reader = replace(
        other, card=other.card.model_copy(update={"reader": card.Reader(ranker="a", finder="a")})
    )
    found = list(map(takes_int8, (shipped, trained, other, reader)))
    assert found == [of_shipped, of_own, of_own, of_reader]


def test_in_int8_one_large_input_does_not_drown_the_others():
    torch.manual_seed(0)
    exact, tokens = torch.nn.Linear(256, 32), torch.randn(50, 256)
    tokens[:, 7] = 100
    with torch.no_grad():
        exact.weight[:, 7] = 0
        lowered = Int8Linear(exact)
        assert (lowered(tokens) - exact(tokens)).std() < 0.08
        assert torch.allclose(lowered.weight, exact.weight, atol=0.002)


def test_in_int8_a_long_text_is_rounded_as_its_parts_are():
    torch.manual_seed(0)
    lowered, tokens = Int8Linear(torch.nn.Linear(1024, 8)), torch.randn(2, 300, 1024)
    with torch.no_grad():
        assert torch.allclose(lowered(tokens)[1, -5:], lowered(tokens[1, -5:]), atol=0.005)


def test_in_int8_a_token_is_not_moved_by_a_large_neighbour():
    torch.manual_seed(0)
    exact, tokens = torch.nn.Linear(64, 32), torch.randn(2, 3, 64)
    tokens[0, 0], tokens[0, 1] = 1000 * tokens[0, 0], 0
    with torch.no_grad():
        together, alone = Int8Linear(exact)(tokens), Int8Linear(exact)(tokens[1:])
        assert torch.allclose(together[1:], alone, atol=1e-6)
        assert torch.allclose(together.flatten(0, 1)[1:], exact(tokens).flatten(0, 1)[1:], atol=0.03)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_budget_cut_by_one_small_batch_has_a_floor_and_grows_back(error):
    runtime, errors, budgets = Runtime(torch.device("cuda"), torch.float32, token_budget=4096), [error], []

    def forward(rows):
        if errors:
            raise errors.pop()
        return torch.tensor(rows)

    for _ in range(100):
        assert runtime.map_batches([12, 12], forward).tolist() == [0, 1]
        budgets.append(runtime.token_budget)
    assert list(dict.fromkeys(budgets)) == [12, 512, 1024, 2048, 4096]
    assert budgets.count(12) == 1


def test_a_gpus_batches_are_few_and_hold_little_padding():
    runtime, rng, sizes = Runtime(torch.device("cuda"), torch.float32, 32_768), random.Random(0), []
    lengths = [min(512, int(rng.lognormvariate(4.3, 0.6)) + 8) for _ in range(300)]

    def forward(rows):
        sizes.append(len(rows) * max(lengths[row] for row in rows))
        return torch.tensor(rows)

    runtime.map_batches(lengths, forward)
    assert 1 - sum(lengths) / sum(sizes) < 0.15
    assert len(sizes) < 15


@pytest.mark.parametrize("present", [False, True])
def test_a_gpu_that_cannot_be_used_is_named_with_the_cause(monkeypatch, caplog, cli, present):
    def old_card(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with TORCH_USE_CUDA_DSA")

    monkeypatch.setattr(torch, "ones", old_card)
    monkeypatch.setattr(gpu, "is_present", lambda: present)
    assert Runtime.choose(JudgeSettings()).device.type == "cpu"
    assert ("no kernel image is available (the pinned PyTorch needs" in caplog.text) == present
    assert ("would run on: cpu" in cli("check").stdout) == present
    with pytest.raises(InputError, match=r"judges\.device.*no kernel image.*driver 580"):
        Runtime.choose(JudgeSettings(device="cuda"))


def test_the_cache_computes_repeats_once_and_is_bounded():
    computed = []
    cache = BatchCache(lambda items: computed.extend(items) or [item.upper() for item in items], entries=2)
    assert cache(["a", "b", "a", "c"]) == ["A", "B", "A", "C"]
    assert cache(["c", "a"]) == ["C", "A"]
    assert computed == ["a", "b", "c", "a"]


def test_the_types_and_status_load_without_torch():
    code = "import sys, monitor.judges.card, monitor.promotion.status; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("rank", [2, 3])
def test_compact_factors_keep_the_strongest_directions_in_half_the_space(tmp_path, rank):
    torch.manual_seed(0)
    path, model = tmp_path / "delta.safetensors", torch.nn.Linear(900, 900)
    up, down = torch.randn(900, 3) * torch.tensor([4, 2, 0.5]), torch.randn(3, 900)
    save_file({"weight:up": up.half(), "weight:down": down.half()}, path)
    size, before = path.stat().st_size, model.weight.detach().clone()
    compact(path, rank)
    apply_delta(path, model)
    expected = up[:, :rank] @ down[:rank]
    assert (model.weight - before - expected).norm() < 0.02 * expected.norm()
    assert path.stat().st_size < 0.55 * size
