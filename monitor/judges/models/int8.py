"""Matrix products in 8-bit integers, for an x86 CPU."""

import math
from functools import cached_property

import torch
from scipy.linalg import hadamard

_LARGEST_WEIGHT = 127
_LARGEST_INPUT = 63  # With AVX2, the sum of two products must fit 16 bits.
_ZERO = _LARGEST_INPUT + 1
_ROTATED_TOGETHER = 32
_ROWS_AT_ONCE = 64
_INPUTS_AT_ONCE = 200_000  # As many as stay in a core's cache while they are rounded.


class Int8Linear(torch.nn.Module):
    """Each token has its own scale, so that no text moves another's score.

    A few inputs are far larger than the rest, and would leave them few levels. Rotating inputs and weights
    alike spreads them out and keeps the product, as in QuaRot (Ashkboos, 2024).

    The rotation and the outputs are in `dtype`."""

    def __init__(self, linear: torch.nn.Linear, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self._dtype = dtype
        self.bias = linear.bias
        self._bias = torch.zeros(()) if linear.bias is None else linear.bias.detach().to(dtype)
        # A cast to integers rounds down. torch adds a vector four times as fast as a single number.
        self._rounding = torch.full((linear.in_features,), _ZERO + 0.5)
        size = math.gcd(linear.in_features, _ROTATED_TOGETHER)
        self._rotation: torch.Tensor = torch.from_numpy(hadamard(size)).float() / size**0.5
        weights = linear.weight.detach()
        levels, scales = torch.empty_like(weights, dtype=torch.int8), torch.empty(len(weights), 1)
        # A few rows at a time. Copies of whole matrices leave holes in the heap that outweigh the model.
        for start in range(0, len(weights), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            exact = self._rotated(weights[rows].float())
            scales[rows] = _scales(exact, _LARGEST_WEIGHT)
            levels[rows] = exact.div_(scales[rows]).round_()
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self._scales, self._zeros = scales.flatten(), torch.zeros(len(scales), dtype=torch.long)

    @cached_property
    def weight(self) -> torch.Tensor:
        """Some models read it directly. It is not kept otherwise, as it is four times the size."""
        return self._rotated(self._packed.to_dense().T * self._scales[:, None])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.times(*self.rounded(inputs))

    def rounded(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Each token's levels and scale."""
        levels, scales = torch.empty(inputs.shape, dtype=torch.int8), torch.empty(*inputs.shape[:-1], 1)
        at_once = max(1, _INPUTS_AT_ONCE // inputs.shape[-1])
        parts = (torch.split(each.flatten(0, -2), at_once) for each in (inputs, levels, scales))
        for exact, own_levels, own_scales in zip(*parts, strict=True):
            rows = self._rotated(exact.to(self._dtype)).float()
            own_scales[:] = _scales(rows, _LARGEST_INPUT)
            own_levels[:] = torch.addcmul(self._rounding, rows, 1 / own_scales, out=rows)
        return levels.view(torch.uint8), scales  # The cast to signed bytes is the faster one.

    def times(self, levels: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        weights = self._packed, self._scales, self._zeros
        outputs = torch.ops.onednn.qlinear_pointwise(
            levels.flatten(0, -2), 1.0, _ZERO, *weights, None, 1.0, 0, self._dtype, "none", [], ""
        ).unflatten(0, levels.shape[:-1])
        return torch.addcmul(self._bias, outputs, scales.to(self._dtype), out=outputs)

    def _rotated(self, rows: torch.Tensor) -> torch.Tensor:
        """Rotating twice gives the rows back."""
        return (rows.reshape(-1, len(self._rotation)) @ self._rotation.to(rows.dtype)).view(rows.shape)


def projections(inputs: torch.Tensor, *matrices: torch.nn.Module) -> list[torch.Tensor]:
    """What each matrix makes of the same inputs. In int8, they are rounded only once."""
    if not (int8 := [each for each in matrices if isinstance(each, Int8Linear)]):
        return [each(inputs) for each in matrices]
    rounded = int8[0].rounded(inputs)
    return [each.times(*rounded) for each in int8]


def _scales(rows: torch.Tensor, largest: int) -> torch.Tensor:
    return torch.maximum(rows.amax(-1), -rows.amin(-1)).clamp_(min=1e-12)[..., None] / largest
