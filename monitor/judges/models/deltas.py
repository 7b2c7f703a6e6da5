"""Trained weights as their difference from the base model's: four bits a weight, or low-rank factors."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from monitor.errors import InputError
from monitor.judges.card import Blueprint

_GROUP = 64  # Weights that share a scale.
_LARGEST_KEPT_WHOLE = 16_384
_PACKED, _SCALE = ":packed", ":scale"
_UP, _DOWN = ":up", ":down"
_FORMAT_1_RANK = 16  # A reader of format 1 starts with this many ranks of the weights that shipped with it.

Factors = tuple[torch.Tensor, torch.Tensor]


def save_delta(path: Path, trained: Mapping[str, torch.Tensor], base: Mapping[str, torch.Tensor]) -> None:
    tensors = {}
    for name, weights in trained.items():
        delta = weights.detach().cpu() - base[name]
        if not delta.any():
            continue
        if delta.numel() <= _LARGEST_KEPT_WHOLE or delta.numel() % _GROUP:
            tensors[name] = delta.contiguous()
            continue
        groups = delta.reshape(-1, _GROUP)
        scale = groups.abs().amax(1, keepdim=True).clamp(min=1e-12).div(7.5).bfloat16()
        levels = (groups / scale.float() + 7.5).round().clamp(0, 15).to(torch.uint8)
        tensors[name + _PACKED] = levels[:, ::2] << 4 | levels[:, 1::2]
        tensors[name + _SCALE] = scale
    path.write_bytes(save(tensors))  # `save_file` would make it unreadable to a daemon under another user.


def save_factors(path: Path, learnt: Mapping[str, Factors | torch.Tensor], on_top_of: Blueprint) -> None:
    """Saves each matrix's difference as the two factors of a product, and each small tensor whole."""
    tensors = _read(on_top_of.delta, on_top_of.beneath) if on_top_of.delta else {}
    for name, each in learnt.items():
        if isinstance(each, torch.Tensor):
            tensors[name] = each.detach().cpu()
        else:
            _add_factors(tensors, name, *(factor.detach().cpu().half() for factor in each))
    path.write_bytes(save(tensors))


def compact(path: Path, rank: int) -> None:
    """Keeps the strongest `rank` directions of each pair of factors, at eight bits a weight."""
    tensors = _read(path)
    for name in [key.removesuffix(_UP) for key in tensors if key.endswith(_UP)]:
        up, down = tensors[name + _UP].float(), tensors[name + _DOWN].float()
        if len(down) > rank:
            left, strengths, right = torch.svd_lowrank(up @ down, q=len(down))
            up, down = (left * strengths)[:, :rank], right.T[:rank]
        for key, factor, axis in ((name + _UP, up, 0), (name + _DOWN, down, 1)):
            tensors[key + _SCALE] = scale = factor.abs().amax(axis, keepdim=True).clamp(min=1e-12) / 127
            tensors[key] = (factor / scale).round().to(torch.int8).contiguous()
    path.write_bytes(save(tensors))


def apply_delta(path: Path, model: torch.nn.Module, beneath: Path | None = None) -> None:
    tensors = _read(path, beneath)
    weights = model.state_dict()
    for key, delta in tensors.items():
        if key.endswith((_SCALE, _DOWN)):
            continue
        name = key.removesuffix(_PACKED).removesuffix(_UP)
        if key.endswith(_UP):
            delta = delta.float() @ tensors[name + _DOWN].float()
        elif name != key:
            levels = torch.stack([delta >> 4, delta & 15], dim=-1).flatten(1)
            delta = (levels.float() - 7.5) * tensors[name + _SCALE].float()
        if name not in weights or weights[name].numel() != delta.numel():
            raise InputError(f"{path} does not fit its base model, at {name}")
        weights[name] += delta.view_as(weights[name])


def _read(path: Path, beneath: Path | None = None) -> dict[str, torch.Tensor]:
    try:
        own = load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged: {error}") from None
    for key in [key for key in own if key.endswith((_UP, _DOWN)) and key + _SCALE in own]:
        own[key] = (own[key] * own.pop(key + _SCALE)).half()
    if not beneath:
        return own
    tensors = _read(beneath)
    for name in (key.removesuffix(_UP) for key in own if key.endswith(_UP)):
        _add_factors(tensors, name, own[name + _UP][:, _FORMAT_1_RANK:], own[name + _DOWN][_FORMAT_1_RANK:])
    return tensors


def _add_factors(tensors: dict[str, torch.Tensor], name: str, up: torch.Tensor, down: torch.Tensor) -> None:
    for key, factor, rank_axis in ((name + _UP, up, 1), (name + _DOWN, down, 0)):
        tensors[key] = torch.cat([tensors[key], factor] if key in tensors else [factor], rank_axis)
