"""The shipped judges with random weights, built from their configurations, for timing with no network."""

from collections.abc import Iterable
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForSequenceClassification, BertTokenizer

import monitor.judges.models.pretrained  # noqa: F401  It makes DeBERTa importable.
from monitor.config.judges import JudgeSettings
from monitor.events.event import DIMENSIONS
from monitor.judges.card import SHIPPED_FOLDER, read_card, write_card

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
_SHAPES = {
    "small": _SMALL | {"num_hidden_layers": 6},
    "deeper": _SMALL | {"num_hidden_layers": 12},
    "accurate": _READER | {"hidden_size": 768, "intermediate_size": 3072},
    "fast": _READER | {"hidden_size": 384, "intermediate_size": 1536, "num_attention_heads": 6},
}


def stand_ins(settings: JudgeSettings, texts: Iterable[str], folder: Path) -> JudgeSettings:
    """The settings, with every model replaced by one in `folder`."""
    tokenizer = BertTokenizer().train_new_from_iterator(texts, _VOCABULARY, show_progress=False)
    torch.manual_seed(0)
    for name, shape in _SHAPES.items():
        model = AutoModelForSequenceClassification.from_config(
            AutoConfig.for_model(**{"num_attention_heads": 12} | shape)
        )
        # A verdict of no, as a refusal or a sure window would spare the judges some of their work.
        model.classifier.bias.data[0] = -1
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    small = str(folder / "small")
    for dimension in DIMENSIONS:
        shipped = SHIPPED_FOLDER / settings.profile / dimension
        card = read_card(shipped)
        changes: dict[str, object] = {"base": small, "weights": str(shipped / card.weights)}
        if card.reader:
            changes["base"] = str(folder / settings.profile)
        if card.reader and card.reader.ranker:
            changes["reader"] = card.reader.model_copy(update={"ranker": small, "finder": small})
            # The second reader is left out, as its model would have to be downloaded.
            changes["calibration"] = card.calibration.model_copy(update={"second_weight": 0})
        write_card(folder / dimension, card.model_copy(update=changes))
    embedding = str(folder / "deeper") if settings.profile == "accurate" else small
    return settings.model_copy(update={"embedding": embedding} | {d: str(folder / d) for d in DIMENSIONS})
