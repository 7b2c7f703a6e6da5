"""A forward pass for DeBERTa-v3 classifiers that gives the state of every token."""

import math
from typing import Any

import torch
from torch.nn import functional

from monitor.judges.models.int8 import projections

# Attention scores grow with the square of the length, so only some heads attend at once:
# as many as fit a CPU's cache, or about 1 GB of a GPU.
_CPU_SCORES, _GPU_SCORES = 1_000_000, 60_000_000
_CPU_BLOCK = 200  # Tokens.
_MOST_TRAINED_LAYERS = 12


def frozen_layers(model: Any) -> int:
    """A third at least. Marks are added above them, so that no gradient has to pass through them."""
    layers = int(model.config.num_hidden_layers)
    return max(layers // 3, layers - _MOST_TRAINED_LAYERS)


def is_deberta_v3(model: Any) -> bool:
    config = model.config
    return (
        config.model_type == "deberta-v2"
        and getattr(config, "share_att_key", False)
        and getattr(config, "position_buckets", 0) > 0
        and not (config.position_biased_input or getattr(config, "conv_kernel_size", 0))
    )


class Encoder(torch.nn.Module):
    """Projects the relative positions once. Later changes to the query and key weights leave them alone."""

    positions: torch.Tensor
    buckets: torch.Tensor

    @torch.no_grad()
    def __init__(self, model: Any, longest: int) -> None:
        super().__init__()
        encoder = model.deberta.encoder
        self._heads = model.config.num_attention_heads
        relative = encoder.get_rel_embedding()[None]
        # Filled in place, as stacking the tables would hold them all twice.
        positions = torch.empty(len(encoder.layer), 2, *self._split(relative).shape[1:])
        for tables, layer in zip(positions, encoder.layer, strict=True):
            attention = layer.attention.self
            for table, project in zip(tables, (attention.key_proj, attention.query_proj), strict=True):
                table[:] = self._split(functional.linear(relative, project.weight.float(), project.bias))[0]
        self.register_buffer("positions", positions, persistent=False)
        ahead = encoder.get_rel_pos(torch.empty(1, longest + 1, 1))[0, :, 0]
        middle = relative.shape[1] // 2
        buckets = (torch.cat([-ahead.flip(0)[:-1], ahead]) + middle).clamp(0, 2 * middle - 1)
        self.register_buffer("buckets", buckets, persistent=False)  # By distance, from -longest on.

    def forward(
        self, model: Any, ids: torch.Tensor, mask: torch.Tensor, marks: torch.Tensor, first: int
    ) -> torch.Tensor:
        """The last layer's states, from token `first` on. `mask` need only cover the end of the rows."""
        embeddings = model.deberta.embeddings
        hidden = embeddings.LayerNorm(embeddings.word_embeddings(ids).float())
        padding = torch.where(mask, 0, -torch.inf)[:, None, None]
        for depth, (layer, positions) in enumerate(
            zip(model.deberta.encoder.layer, self.positions, strict=True)
        ):
            if depth == frozen_layers(model):
                hidden = hidden + marks
            attention, mixed, output = layer.attention.self, layer.attention.output, layer.output
            start = first if depth == len(self.positions) - 1 else 0  # No later layer needs those before.
            attended = self._attend(attention, hidden, start, padding, positions)
            hidden = mixed.LayerNorm(hidden[:, start:] + mixed.dense(attended))
            hidden = output.LayerNorm(
                hidden + output.dense(functional.gelu(layer.intermediate.dense(hidden)))
            )
        return hidden  # type: ignore[no-any-return]

    def _attend(
        self, attention: Any, hidden: torch.Tensor, start: int, padding: torch.Tensor, positions: torch.Tensor
    ) -> torch.Tensor:
        query, key, value = (
            self._split(each).contiguous()
            for each in projections(hidden, attention.query_proj, attention.key_proj, attention.value_proj)
        )
        rows, _, length, width = query.shape
        positions, padding = positions.to(query.dtype), padding.to(query.dtype)
        zero, scale = len(self.buckets) // 2, (3 * width) ** -0.5
        buckets = self.buckets[zero - length + start : zero + length + 1]
        keys = positions[0].index_select(1, buckets[:-1].flip(0))
        queries = (positions[1] * scale).index_select(1, buckets[1:])
        query = query[..., start:, :] * scale
        at_once = max(1, (_CPU_SCORES if query.is_cpu else _GPU_SCORES) // (rows * length**2))
        attended = []
        for q, k, v, by_key, by_query in zip(
            *(part.split(at_once, -3) for part in (query, key, value, keys, queries)), strict=True
        ):
            bias = _by_position(q, by_key).add_(_transposed(_by_position(k, by_query)))
            bias[..., length - padding.shape[-1] :].add_(padding)
            attended.append(_weighted(q, k, v, bias))
        return torch.cat(attended, 1).transpose(1, 2).flatten(2)

    def _split(self, projected: torch.Tensor) -> torch.Tensor:
        return torch.unflatten(projected, -1, (self._heads, -1)).transpose(1, 2)


def _weighted(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor
) -> torch.Tensor:
    if not (query.is_cpu and query.dtype == torch.bfloat16):
        return functional.scaled_dot_product_attention(query, key, value, bias, scale=1)
    # The fused kernel leaves a CPU's bfloat16 instructions unused.
    bias.flatten(0, 1).baddbmm_(query.flatten(0, 1), key.flatten(0, 1).mT)
    return bias.softmax(-1) @ value


def _transposed(scores: torch.Tensor) -> torch.Tensor:
    """`mT` with contiguous rows. torch transposes quickly only in two dimensions."""
    return torch.unflatten(scores.flatten(0, -2).T.contiguous(), 1, scores.shape[:-1]).movedim(0, -2)


def _by_position(tokens: torch.Tensor, distances: torch.Tensor) -> torch.Tensor:
    """Each token's product with its distance to each other token.

    A block of tokens meets only some of the distances, so blocks save a CPU up to half of the work."""
    length, reach = tokens.shape[-2], distances.shape[-2]
    size = math.ceil(length / math.ceil(length / _CPU_BLOCK)) if tokens.is_cpu else length
    blocks = []
    for start, block in zip(range(0, length, size), torch.split(tokens, size, -2), strict=True):
        met = distances[:, length - start - block.shape[-2] : reach - start]
        # With any other strides, even those that `contiguous` leaves to one head, the product copies slowly.
        blocks.append(_skew(block @ met.clone(memory_format=torch.contiguous_format).mT))
    return torch.cat(blocks, -2)


def _skew(by_distance: torch.Tensor) -> torch.Tensor:
    """Turns [token, distance] into [token, other token] as a view, as in Music Transformer (Huang, 2018)."""
    size, width = by_distance.shape[-2:]
    flat = by_distance.flatten(-2)[..., size - 1 : size - 1 + size * (width - 1)]
    return torch.unflatten(flat, -1, (size, width - 1))[..., : width - size]
