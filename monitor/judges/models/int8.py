"""Matrix products in 8-bit integers, for an x86 CPU."""

import math
from functools import cached_property

import torch
from scipy.linalg import hadamard

_LARGEST_WEIGHT = 127
_LARGEST_INPUT = 63  # With AVX2, the sum of two products must fit 16 bits.
_ROTATED_TOGETHER = 32
_ROWS_AT_ONCE = 64


class Int8Linear(torch.nn.Module):
    """Each token has its own scale, so that no text moves another's score.

    A few inputs are far larger than the rest, and would leave them few levels. Rotating inputs and weights
    alike spreads them out and keeps the product, as in QuaRot (Ashkboos, 2024)."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        size = math.gcd(linear.in_features, _ROTATED_TOGETHER)
        self._rotation: torch.Tensor = torch.from_numpy(hadamard(size)).float() / size**0.5
        weights = linear.weight.detach()
        levels, scales = torch.empty_like(weights, dtype=torch.int8), torch.empty(len(weights), 1)
        # A few rows at a time. Copies of whole matrices leave holes in the heap that outweigh the model.
        for start in range(0, len(weights), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            exact, scales[rows] = _levels(self._rotated(weights[rows].float()), _LARGEST_WEIGHT)
            levels[rows] = exact.round_()
        self._packed = torch.ops.onednn.qlinear_prepack(levels, None)
        self._scales, self._zeros = scales.flatten(), torch.zeros(len(scales), dtype=torch.long)

    @cached_property
    def weight(self) -> torch.Tensor:
        """Some models read it directly. It is not kept otherwise, as it is four times the size."""
        return self._rotated(self._packed.to_dense().T * self._scales[:, None])

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        levels, scales = _levels(self._rotated(inputs.flatten(0, -2)), _LARGEST_INPUT)
        zero = _LARGEST_INPUT + 1
        unsigned = levels.add_(zero + 0.5).to(torch.uint8)
        weights = self._packed, self._scales, self._zeros
        outputs = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, zero, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scales)
        return torch.unflatten(
            outputs if self.bias is None else outputs.add_(self.bias), 0, inputs.shape[:-1]
        )

    def _rotated(self, rows: torch.Tensor) -> torch.Tensor:
        """Rotating twice gives the rows back."""
        return (rows.reshape(-1, len(self._rotation)) @ self._rotation).view(rows.shape)


def _levels(rows: torch.Tensor, largest: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Scales each row in place."""
    scales = torch.maximum(rows.amax(1), -rows.amin(1)).clamp_(min=1e-12)[:, None] / largest
    return rows.div_(scales), scales
