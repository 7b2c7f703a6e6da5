"""Low-rank adapters (LoRA), which train a reader on a CPU and keep what it learns small."""

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import LoraLayer

from monitor.judges.models.classifier import Classifier
from monitor.judges.models.deberta import frozen_layers
from monitor.judges.models.deltas import Factors

_RANK = 16
_ALPHA = 32
_NAME = "default"


def add_adapters(reader: Classifier, seed: int) -> None:
    layers = "|".join(map(str, range(frozen_layers(reader.model), reader.model.config.num_hidden_layers)))
    targets = rf".*\.layer\.({layers})\..*(_proj|dense)|pooler\.dense"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        inject_adapter_in_model(LoraConfig(r=_RANK, lora_alpha=_ALPHA, target_modules=targets), reader.model)
    for marks in reader.parameters(recurse=False):
        marks.requires_grad_(True)
    for module in reader.modules():
        if isinstance(module, LoraLayer):
            # They took their matrix's precision, and a half is too coarse for small steps.
            module.lora_A.float()
            module.lora_B.float()
            module.cast_input_dtype_enabled = False


def learnt(reader: Classifier) -> dict[str, Factors | torch.Tensor]:
    """The weights of the marks, and for each matrix the two whose product training has added to it."""
    return dict(reader.named_parameters(recurse=False)) | {
        f"{name}.weight": (
            module.lora_B[_NAME].get_parameter("weight") * module.scaling[_NAME],
            module.lora_A[_NAME].get_parameter("weight"),
        )
        for name, module in reader.named_modules()
        if isinstance(module, LoraLayer)
    }
