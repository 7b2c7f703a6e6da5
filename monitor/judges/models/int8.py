"""Matrix products in 8-bit integers, for a CPU."""

import torch

_LARGEST = 127


class Int8Linear(torch.nn.Module):
    """Each token has its own scale. One for the whole batch, as in torch's dynamic quantization, moves
    scores five times as far, and makes them depend on the other texts."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias  # Some models read them directly.
        self._levels, self._scales = (part.T for part in _quantized(linear.weight.detach()))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        levels, scales = _quantized(inputs.flatten(0, -2))
        outputs = torch._int_mm(levels, self._levels).float().mul_(scales).mul_(self._scales)
        return torch.unflatten(
            outputs if self.bias is None else outputs.add_(self.bias), 0, inputs.shape[:-1]
        )


def _quantized(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    scales = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12) / _LARGEST
    return (rows / scales).round_().to(torch.int8), scales
