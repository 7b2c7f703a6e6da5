"""Loading transformers' models quietly, and turning tokens into tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from safetensors import SafetensorError
from tokenizers import Tokenizer

from monitor.config.judges import JudgeSettings
from monitor.errors import InputError
from monitor.judges.hub import ModelFiles

_LONGEST_INPUT = 512

# The newest transformers that installs beside Faust still decorates DeBERTa's helpers with this, which torch
# has dropped. They are plain Python, and run as they are.
vars(torch.jit).setdefault("script", lambda function: function)


def load_pretrained(
    kind: Any, files: ModelFiles, settings: JudgeSettings, dtype: str = "float32"
) -> tuple[Any, Any, set[str]]:
    """The model, its tokenizer, and the names of the weights that its files lack."""
    options = {"local_files_only": True, "trust_remote_code": settings.trust_remote_code}
    logs: Any = transformers.logging
    logs.set_verbosity_error()
    # Not `disable_progress_bar`, which would hide downloads too.
    previous_hook = logs.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True}))
    try:
        # A missing head is drawn at random, and a judge's delta is relative to that draw.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model, report = kind.from_pretrained(
                files.folder, dtype=dtype, output_loading_info=True, **options
            )
        tokenizer = transformers.AutoTokenizer.from_pretrained(files.folder, **options)
    except (OSError, ValueError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{files.source} runs its own code: judges.trust_remote_code allows it"
            ) from None
        raise InputError(f"cannot load {files.source}: {str(error).splitlines()[0]}") from None
    finally:
        logs.set_tqdm_hook(previous_hook)
    return model.eval(), tokenizer, set(report["missing_keys"])


def whole_text_tokenizer(tokenizer: Any) -> Tokenizer:
    """The fast tokenizer underneath, which neither pads nor cuts."""
    backend: Tokenizer = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    return backend


def longest_input(model: Any, tokenizer: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", _LONGEST_INPUT)
    return int(min(_LONGEST_INPUT, tokenizer.model_max_length, positions - 2))  # RoBERTa reserves two.


def padded(rows: Sequence[Sequence[int]], device: torch.device, filler: int = 0) -> torch.Tensor:
    table = np.full((len(rows), max(map(len, rows))), filler, dtype=np.int64)
    for row, values in zip(table, rows, strict=True):
        row[: len(values)] = values
    return to_device(torch.from_numpy(table), device)


def to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Only a copy from pinned memory lets the CPU go on while the GPU works."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def encodable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which tokenizers refuse. Keeps the length."""
    return text if text.isascii() else text.encode(errors="replace").decode()
