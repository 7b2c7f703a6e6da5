"""Where models run, and in what batches."""

import logging
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TypeVar

import torch

from monitor.config.judges import JudgeSettings
from monitor.errors import InputError, MonitorError
from monitor.judges import gpu
from monitor.judges.models.int8 import Int8Linear

log = logging.getLogger(__name__)

_CORES = torch.get_num_threads()
# A CPU is fastest while activations fit its cache; a GPU needs large batches to be busy.
_DEFAULT_BUDGETS = {"cpu": 1024, "cuda": 32_768}
_LEAST_BUDGET = 512
_CALLS_BEFORE_GROWING = 20
# A batch may hold the larger of these as padding. Beyond that, a further batch costs less.
_PADDING_TOKENS = 48
_GPU_PADDING_SHARE = 0.12
# CUDA, cuBLAS, cuDNN and the CPU's allocator each raise a plain RuntimeError.
_OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory|ALLOC(ATION)?_FAILED")

Module = TypeVar("Module", bound=torch.nn.Module)


class TextTooLongError(MonitorError):
    """The device has no memory for one text alone."""


@dataclass(slots=True)
class Runtime:
    device: torch.device
    dtype: torch.dtype
    token_budget: int
    between: torch.dtype = torch.float32  # For the work between int8 products, such as attention.
    _full_budget: int = field(init=False)
    _calls_since_change: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self._full_budget = self.token_budget

    @classmethod
    def choose(cls, settings: JudgeSettings) -> "Runtime":
        device, dtype = torch.device("cuda" if _uses_gpu(settings) else "cpu"), torch.float32
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            dtype = torch.bfloat16 if native else torch.float16
            # cuDNN's attention builds a plan for each shape, and batches come in hundreds of shapes.
            torch.backends.cuda.enable_cudnn_sdp(False)
        if settings.precision in ("float32", "bfloat16"):
            dtype = getattr(torch, settings.precision)
        return cls(device, dtype, settings.token_budget or _DEFAULT_BUDGETS[device.type])

    def halved(self) -> "Runtime":
        """The same in bfloat16, if the CPU has instructions for it. Without them it would be slower."""
        has_bfloat16 = self.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return replace(self, dtype=torch.bfloat16) if has_bfloat16 else self

    def quantized(self) -> "Runtime":
        """The same in int8, on a CPU that has instructions for it. Not for training."""
        has_int8 = self.device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")
        return replace(self, dtype=torch.int8) if has_int8 else self

    def place(self, model: Module) -> Module:
        """Moves a model to the device. Its frozen matrices are cast now, to save a cast in each pass."""
        for name, module in list(model.named_modules()):
            if ".layer." in name and isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
                cast = Int8Linear(module, self.between) if self.dtype == torch.int8 else module.to(self.dtype)
                model.set_submodule(name, cast)
        return model.to(self.device)

    def precision(self) -> AbstractContextManager[object]:
        """Uses half precision for matrix products only. In norms and residuals it would change scores."""
        is_half = self.dtype in (torch.bfloat16, torch.float16)
        return torch.autocast(self.device.type, self.dtype) if is_half else nullcontext()

    def map_batches(
        self, lengths: Sequence[int], forward: Callable[[list[int]], torch.Tensor]
    ) -> torch.Tensor:
        """Calls `forward` on batches of indices of similar length, and returns its rows in input order."""
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])

        def infer(batch: list[int]) -> torch.Tensor:
            with torch.inference_mode(), self.precision():
                return forward(batch).float()

        self.recover()
        cores, share = (
            (torch.get_num_threads(), 0.0) if self.device.type == "cpu" else (1, _GPU_PADDING_SHARE)
        )
        outputs: list[torch.Tensor] = []
        while left := order[sum(map(len, outputs)) :]:
            # Small batches end closer together, so that no core waits long for the last.
            batches = _batches(left, lengths, self.token_budget // 2, share) if cores > 1 else []
            if cores <= len(batches) // 2:
                results = _one_core_each(cores).map(infer, batches)
            else:
                batches = _batches(left, lengths, self.token_budget, share)
                results = map(infer, batches)
            for batch in batches:
                try:
                    outputs.append(next(results))
                except (RuntimeError, MemoryError) as error:
                    self.shrink(error, len(batch), lengths[batch[0]])
                    break
        return torch.cat(outputs).cpu()[torch.tensor(order).argsort()]

    def shrink(self, error: Exception, rows: int, length: int) -> None:
        """Halves the budget if `error` says that a batch of this shape did not fit, and else raises it."""
        if not (isinstance(error, torch.OutOfMemoryError | MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise error
        torch.cuda.empty_cache()  # cuBLAS cannot use the memory that torch keeps for later.
        if rows == 1:
            raise TextTooLongError(f"out of {self.device.type} memory for a single text of {length} tokens")
        self.token_budget, self._calls_since_change = rows // 2 * length, 0
        log.warning("out of memory: batches hold %d tokens for a while", self.token_budget)

    def recover(self) -> None:
        """Lets a cut budget grow back, as the memory may have been taken only for a moment."""
        self._calls_since_change += 1
        if self._calls_since_change >= _CALLS_BEFORE_GROWING:
            self.token_budget, self._calls_since_change = 2 * self.token_budget, 0
        self.token_budget = min(max(self.token_budget, _LEAST_BUDGET), self._full_budget)


def share_cores(processes: int) -> None:
    """Leaves this process its share of the cores."""
    if processes > 1:
        torch.set_num_threads(max(1, _CORES // processes))


def _uses_gpu(settings: JudgeSettings) -> bool:
    if settings.device == "cpu":
        return False
    fault = gpu.fault()
    if fault and settings.device == "cuda":
        raise InputError(f'judges.device is "cuda", but torch cannot use it: {fault}')
    if fault and gpu.is_present():
        log.warning("the judges run on the CPU, as the GPU cannot be used: %s", fault)
    return not fault


def _batches(
    longest_first: list[int], lengths: Sequence[int], budget: int, padding_share: float
) -> list[list[int]]:
    batches: list[list[int]] = []
    longest = padding = 0
    for index in longest_first:
        padding += longest - lengths[index]
        size = (len(batches[-1]) + 1) * longest if batches else 0
        if batches and size <= budget and padding <= max(_PADDING_TOKENS, padding_share * size):
            batches[-1].append(index)
        else:
            batches.append([index])
            longest, padding = lengths[index], 0
    return batches


@cache
def _one_core_each(cores: int) -> ThreadPoolExecutor:
    """A pool of single-core threads. Giving each core its own batch is faster than sharing every batch."""
    all_started = threading.Barrier(cores)

    def keep_to_one_core(_: int) -> None:
        torch.get_num_threads()  # A thread's first use of torch would undo the next line.
        torch.set_num_threads(1)
        all_started.wait()

    pool = ThreadPoolExecutor(cores, "judges")
    list(pool.map(keep_to_one_core, range(cores)))
    torch.set_num_threads(cores)  # Later threads start with the last number that any thread set.
    return pool
