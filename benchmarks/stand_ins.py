"""The shipped models with random weights, built from their configurations, for timing with no network."""

import os
from collections.abc import Iterable
from pathlib import Path

import torch
from huggingface_hub import constants
from transformers import AutoConfig, AutoModelForSequenceClassification, BertTokenizer

import monitor.judges.models.pretrained  # noqa: F401  It makes DeBERTa importable.
from monitor.judges.card import CARD_FILE, EMBEDDERS, SHIPPED_FOLDER, read_card

_VOCABULARY = 8000  # Learnt from the benchmark's own texts, it cuts them about as the real tokenizers do.
_SMALL = {"model_type": "bert", "hidden_size": 384, "intermediate_size": 1536, "id2label": {0: "LABEL_0"}}
_READER = {
    "model_type": "deberta-v2",
    "num_hidden_layers": 12,
    "id2label": {0: "entailment", 1: "not_entailment"},
    "relative_attention": True,
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "position_buckets": 256,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
}
_MODELS = {  # By a part of the name. The first that matches counts.
    "MiniLM-L6": _SMALL | {"num_hidden_layers": 6},
    "MiniLM": _SMALL | {"num_hidden_layers": 12},
    "xsmall": _READER | {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 6},
    "base": _READER | {"hidden_size": 768, "intermediate_size": 3072},
    "large": _READER
    | {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "num_hidden_layers": 24},
}


def use_stand_ins(texts: Iterable[str], cache: Path) -> None:
    """Fills `cache` as the hub would. This process and its children then load their models from it."""
    os.environ["HF_HUB_CACHE"] = constants.HF_HUB_CACHE = str(cache)
    tokenizer = BertTokenizer().train_new_from_iterator(texts, _VOCABULARY, show_progress=False)
    torch.manual_seed(0)
    for source in sorted(_sources()):
        name, revision = source.split("@")
        shape = next(shape for part, shape in _MODELS.items() if part in name)
        model = AutoModelForSequenceClassification.from_config(
            AutoConfig.for_model(**{"num_attention_heads": 12} | shape)
        )
        # An unsure no, as a refusal or a sure verdict would spare the judges some of their work.
        model.classifier.bias.data[0] = -1
        folder = cache / f"models--{name.replace('/', '--')}" / "snapshots" / revision
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)


def _sources() -> set[str]:
    cards = [read_card(path.parent) for path in SHIPPED_FOLDER.rglob(CARD_FILE)]
    rankers = (card.reader.ranker for card in cards if card.reader and card.reader.ranker)
    return {*EMBEDDERS.values(), *rankers, *(card.base for card in cards)}
