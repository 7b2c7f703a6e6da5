"""A faster forward pass for BERT classifiers, which skips work that the [CLS] output does not need."""

from typing import Any

import torch
from torch.nn import functional

from monitor.judges.models.int8 import projections


def is_plain_bert(model: Any) -> bool:
    config = model.config
    return (
        type(model).__module__ == "transformers.models.bert.modeling_bert"
        and config.hidden_act == "gelu"
        and not config.is_decoder
    )


def classify(model: Any, embedded: torch.Tensor, types: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The logits of `BertForSequenceClassification` with no dropout. The last layer computes only [CLS]."""
    embeddings = model.bert.embeddings
    positions = embeddings.position_embeddings.weight[: embedded.shape[1]]
    hidden = embeddings.LayerNorm(embedded + embeddings.token_type_embeddings(types) + positions)
    heads = model.config.num_attention_heads
    visible = mask[:, None, None, :]
    *layers, last = model.bert.encoder.layer
    for layer in layers:
        hidden = _feed_forward(layer, hidden, _attend(layer.attention.self, hidden, visible, heads))
    first = _feed_forward(last, hidden[:, :1], _attend_from_first(last.attention.self, hidden, mask, heads))
    logits: torch.Tensor = model.classifier(model.bert.pooler(first))
    return logits


def _attend(attention: Any, hidden: torch.Tensor, visible: torch.Tensor, heads: int) -> torch.Tensor:
    query, key, value = (
        torch.unflatten(each, -1, (heads, -1)).transpose(1, 2)
        for each in projections(hidden, attention.query, attention.key, attention.value)
    )
    return functional.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2).flatten(2)


def _attend_from_first(attention: Any, hidden: torch.Tensor, mask: torch.Tensor, heads: int) -> torch.Tensor:
    """With one query, the key and value matrices can be applied to it rather than to every token."""
    query = attention.query(hidden[:, 0]).unflatten(-1, (heads, -1))
    key, value = (part.weight.unflatten(0, (heads, -1)) for part in (attention.key, attention.value))
    probe = torch.einsum("bhd,hde->bhe", query, key) * query.shape[-1] ** -0.5
    weights = (probe @ hidden.transpose(1, 2)).masked_fill(~mask[:, None], -torch.inf).softmax(-1)
    attended: torch.Tensor = torch.einsum("bhe,hde->bhd", weights @ hidden, value).flatten(1)
    return (attended + attention.value.bias).unsqueeze(1)  # type: ignore[no-any-return]


def _feed_forward(layer: Any, hidden: torch.Tensor, attended: torch.Tensor) -> torch.Tensor:
    mixed, output = layer.attention.output, layer.output
    hidden = mixed.LayerNorm(mixed.dense(attended) + hidden)
    result: torch.Tensor = output.LayerNorm(
        output.dense(functional.gelu(layer.intermediate.dense(hidden))) + hidden
    )
    return result
