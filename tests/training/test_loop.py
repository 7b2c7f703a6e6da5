"""synth, train, eval, promote and rollback, through the command line."""

import json
import random
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from monitor.config.judges import JudgeSettings
from monitor.events.event import ANSWER_FAITHFULNESS, ANSWER_RELEVANCE, DIMENSIONS
from monitor.judges.card import OTHER_LANGUAGES, READER_FORMAT, Card, Reader, read_card, write_card
from monitor.promotion.active import load_candidate
from monitor.training import finetune
from monitor.training.examples import split_by_group
from monitor.training.synthetic.corpus import read_corpus
from monitor.training.synthetic.corruptions import Rewriter
from monitor.training.synthetic.drafts import read_shots, write_drafts
from monitor.training.synthetic.writers import LocalWriter
from monitor.training.train import train_custom
from tests.fakes import make_event
from tests.judges.tiny import save_tiny_model, save_tiny_reader

pytestmark = pytest.mark.slow

THINGS = "kettle ladder violin tent saddle piano drill canoe lamp sofa printer helmet telescope oven"
PRICES = {thing: 11 + 3 * number for number, thing in enumerate(THINGS.split())}
PASSAGES = [f"The {thing} costs {price} euros. It is sold in every shop." for thing, price in PRICES.items()]


class Writer(BaseHTTPRequestHandler):
    """Asks for each price, but about the oven it asks for the piano's."""

    def do_POST(self):
        prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
        self.server.prompts.append(prompt)
        text = "It comes with lifelong insurance."
        if found := re.findall(r"The (\w+) costs (\d+)", prompt):
            thing, price = found[-1]
            asks = prompt.endswith("Question:")
            text = f"How much is the {thing.replace('oven', 'piano')} to buy?" if asks else f"{price} euros"
        body = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with ThreadingHTTPServer(("127.0.0.1", 0), Writer) as server:
        server.prompts = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def priced(count, seed=0):
    """Answers with the right price, or with one that the context lacks."""
    rng = random.Random(seed)
    for number in range(count):
        price, good = rng.randrange(100, 500), number % 2
        yield make_event(
            contexts=(f"It costs {price} now.",),
            answer=f"It costs {price if good else rng.randrange(100, 500)}.",
            labels={ANSWER_FAITHFULNESS: good},
        )


def write_events(name, events):
    fields = ("id", "query", "contexts", "answer", "labels")
    Path(name).write_text(
        "".join(json.dumps({f: getattr(event, f) for f in fields}) + "\n" for event in events)
    )


def test_synth_keeps_questions_that_retrieve_their_passage_and_adds_negatives(cli, endpoint):
    Path("corpus.tsv").write_text("\n".join(["Document", *PASSAGES]))
    Path("shots.tsv").write_text("Query\tDocument\tAnswer\nWho rows?\tAnn rows boats.\tAnn\n")
    url = f"http://127.0.0.1:{endpoint.server_port}/v1"
    arguments = ["judge", "synth", "corpus.tsv", "--endpoint", url, "--model", "m", "--questions", 14]
    result = cli(*arguments, "--examples", "shots.tsv")
    assert result.exit_code == 0, result.stderr
    rows = [json.loads(line) for line in Path("synthetic.jsonl").read_text().splitlines()]
    kinds = {row["metadata"]["synthetic"] for row in rows}
    assert kinds >= {"near-miss", "random-context", "contradicted", "unfaithful-rewrite", "swapped-answer"}
    own = [row for row in rows if row["metadata"]["synthetic"] == "own-context"]
    assert len(own) == 13
    assert all(row["query"].split()[4] in row["contexts"][0] for row in own)
    assert "Who rows?" in endpoint.prompts[0]
    assert "swapped-answer" in Path("synthetic-sample.csv").read_text()
    assert "exists" in cli(*arguments).stderr


def test_synth_names_the_file_that_is_in_its_way(cli):
    Path("corpus.tsv").write_text("\n".join(["Document", *PASSAGES]))
    Path("rows").touch()
    result = cli("judge", "synth", "corpus.tsv", "--out", "rows/new.jsonl")
    assert (result.exit_code, result.stderr) == (2, "error: cannot write rows: File exists\n")


def test_drafts_go_on_after_an_interruption(tmp_path):
    class Flaky:
        name, calls = "flaky", 0

        def write(self, prompts, seed=None):
            self.calls += 1
            if self.calls == 5:
                raise KeyboardInterrupt
            return [f"{seed} {prompt}" for prompt in prompts]

    writer, chosen, journal = Flaky(), list(range(14)) * 2, tmp_path / "journal"
    with pytest.raises(KeyboardInterrupt):
        write_drafts(PASSAGES, chosen, writer, (), 0, journal)
    journal.write_text(journal.read_text() + '\n["half')
    resumed = write_drafts(PASSAGES, chosen, writer, (), 0, journal)
    assert writer.calls == 8
    assert resumed == write_drafts(PASSAGES, chosen, writer, (), 0, tmp_path / "fresh")


def test_flan_t5_answers_and_samples_by_its_seed():
    writer = LocalWriter("google/flan-t5-small", JudgeSettings())
    assert "11" in writer.write([f"{PASSAGES[0]} Question: How much does the kettle cost?"])[0]
    prompts = [f"Write a question about this: {PASSAGES[0]}"] * 2
    assert writer.write(prompts, seed=1) == writer.write(prompts, seed=1) != writer.write(prompts, seed=2)


def test_a_folder_of_prose_and_tables_is_a_corpus(tmp_path):
    (tmp_path / "a.md").write_text(PASSAGES[0].replace(" costs", "\r\ncosts"), encoding="utf-16")
    (tmp_path / "b.jsonl").write_text(json.dumps({"page_content": PASSAGES[1]}))
    (tmp_path / "c.png").write_bytes(b"\x89PNG")
    assert read_corpus(tmp_path) == PASSAGES[:2]


def test_a_row_with_a_blank_document_is_left_out_with_a_warning(tmp_path, caplog):
    (tmp_path / "a.tsv").write_text(f"Query\tDocument\nA?\t\nB?\t{PASSAGES[0]}\n")
    assert read_corpus(tmp_path / "a.tsv") == PASSAGES[:1]
    assert "row 2" in caplog.text


def test_examples_that_ares_labels_bad_are_not_imitated(tmp_path):
    (tmp_path / "s.tsv").write_text(
        "Query\tDocument\tContext_Relevance_Label\nA?\tB.\t[[No]]\nC?\tD.\t[[Yes]]\n"
    )
    assert [shot.query for shot in read_shots(tmp_path / "s.tsv")] == ["C?"]


def test_corruptions_change_numbers_names_and_negation():
    sentence = "The ferry to Malta is free for 12 days."
    rewriter = Rewriter(["We sail to Corfu."], random.Random(0))
    wrong = {rewriter.corrupt(sentence, sentence) for _ in range(100)}
    assert sentence not in wrong
    for old, new in (("12", "24"), ("Malta", "Corfu"), ("is", "is not"), ("free", "paid")):
        assert sentence.replace(old, new) in wrong


def test_a_group_is_never_on_both_sides_of_a_split():
    sides = split_by_group([make_event(metadata={"group": number % 50}) for number in range(200)], 0.2)
    training, validation = ({event.metadata["group"] for event in side} for side in sides)
    assert not training & validation
    assert 3 < len(validation) < 20


def test_interrupted_training_ends_with_the_same_judge(tmp_path, monkeypatch):
    base, events = save_tiny_model(tmp_path / "base"), list(priced(120))

    def train(folder):
        settings = JudgeSettings(base_model=base, folder=tmp_path / folder, device="cpu")
        return train_custom(
            ANSWER_FAITHFULNESS, events, finetune.Recipe(1e-3, accumulation=1), 2, settings
        ).name

    steps, step = [], finetune.FineTuning._step

    def counted(self, *arguments):
        steps.append(1)
        if len(steps) == 5:
            raise KeyboardInterrupt
        step(self, *arguments)

    monkeypatch.setattr(finetune.FineTuning, "_step", counted)
    monkeypatch.setattr(finetune, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        train("interrupted")
    resumed, steps_in_all = train("interrupted"), len(steps) - 1
    assert resumed == train("straight")
    assert len(steps) - 1 == 2 * steps_in_all


def test_training_goes_on_from_a_reader_and_leaves_other_languages_as_they_were(tmp_path, caplog):
    base, small = save_tiny_reader(tmp_path / "base"), save_tiny_model(tmp_path / "small")
    card = Card(dimension=ANSWER_RELEVANCE, base=base, reader=Reader(ranker=small, finder=small))
    for folder in (tmp_path / "start", tmp_path / "start" / OTHER_LANGUAGES):
        write_card(folder, card.model_copy(update={"weights": str(tmp_path / "shared.safetensors")}))
    # Shifts the logits until nothing is taken for a refusal.
    save_file({"model.classifier.bias": torch.tensor([-6.0, 6.0])}, tmp_path / "shared.safetensors")
    *english, bad, good = (
        make_event(query=f"{'z7'[n % 2] * 60} {n}?", answer=f"It is {n}.", labels={ANSWER_RELEVANCE: n % 2})
        for n in range(162)
    )
    german = [
        make_event(query="Wie lange gilt die Garantie?", answer="Zwei Jahre.", labels={ANSWER_RELEVANCE: 1})
    ]
    settings = JudgeSettings(base_model=str(tmp_path / "start"), folder=tmp_path, device="cpu")
    before = load_candidate(ANSWER_RELEVANCE, settings.base_model, settings).score(german)
    folder = train_custom(ANSWER_RELEVANCE, english + german, finetune.Recipe(1e-3, 1), 4, settings)
    (tmp_path / "shared.safetensors").unlink()
    trained = load_candidate(ANSWER_RELEVANCE, str(folder), settings)
    # A good answer that training had turned into a refusal would score 0.
    assert [score.value > 0.5 for score in trained.score([good, bad])] == [True, False]
    assert trained.score(german) == before
    assert "1 rows in other languages are too few" in caplog.text


def test_a_reader_learns_which_word_of_an_answer_is_wrong(tmp_path):
    base, small = save_tiny_reader(tmp_path / "base"), save_tiny_model(tmp_path / "small")
    reader = Reader(ranker=small, finder=small, format=READER_FORMAT)
    write_card(tmp_path / "start", Card(dimension=ANSWER_FAITHFULNESS, base=base, reader=reader))
    save_file({"model.classifier.bias": torch.tensor([-6.0, 6.0])}, tmp_path / "start" / "delta.safetensors")
    *rows, bad, good = (
        make_event(
            query=f"Fare {n}?",
            contexts=(f"It costs {100 + n}.",),
            answer=f"Hi. It costs {100 + n if n % 2 else 999 - n}.",
            labels={ANSWER_FAITHFULNESS: n % 2},
            metadata={"unsupported_spans": [] if n % 2 else [[13, 16]]},
        )
        for n in range(162)
    )
    settings = JudgeSettings(base_model=str(tmp_path / "start"), folder=tmp_path, device="cpu")
    folder = train_custom(ANSWER_FAITHFULNESS, rows, finetune.Recipe(1e-3, 1), 4, settings)
    passed, failed = load_candidate(ANSWER_FAITHFULNESS, str(folder), settings).score([good, bad])
    assert passed.value > 0.5 > failed.value
    assert [words.text for claim in failed.unsupported for words in claim.words] == ["839"]


def test_train_eval_promote_and_rollback(cli, db, db_path, tmp_path):
    base = save_tiny_model(tmp_path / "base", kind="deberta-v2")
    names = (*DIMENSIONS, "embedding", "base_model")
    Path("config.toml").write_text("[judges]\n" + "".join(f"{name} = '{base}'\n" for name in names))
    training = list(priced(300))
    write_events("train.jsonl", training)
    write_events("test.jsonl", [*training[:7], *priced(60, seed=1)])

    def run(*arguments):
        result = cli("judge", *arguments, "--db", db_path)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    folder = run("train", "train.jsonl", "--learning-rate", 2e-3, "--epochs", 4).strip()
    assert read_card(Path(folder)).dimension == ANSWER_FAITHFULNESS
    (result,) = json.loads(run("eval", folder, "--data", "test.jsonl", "--json"))
    assert (result["rows"], result["trained_on"]) == (60, 7)
    assert result["judges"][1]["measures"]["auroc"]["value"] > 0.9
    assert "The new judge is better" in run("eval", folder, "--data", "test.jsonl")

    run("promote", base, "--dimension", ANSWER_FAITHFULNESS)
    assert "is now active" in run("promote", folder)
    assert folder in run("status")
    run("rollback", ANSWER_FAITHFULNESS)
    assert [judge["source"] for judge in json.loads(run("status", "--json"))] == [base]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["synth", "few.jsonl"], "but none of"),
        (["synth"], "passages are needed"),
        (["train"], "nothing to train"),
        (["train", "unlabelled.jsonl"], "has no labels"),
        (["eval"], "no labels"),
        (["promote", "some/model"], "--dimension"),
        (["rollback", ANSWER_FAITHFULNESS], "no earlier"),
    ],
)
def test_bad_input_is_explained(cli, db, db_path, arguments, words):
    Path("few.jsonl").write_text('{"title": "A"}\n')
    write_events("unlabelled.jsonl", [make_event()])
    result = cli("judge", *arguments, "--db", db_path)
    assert result.exit_code == 2
    assert words in result.stderr
