"""What a GPU needs in order to stay busy: mixed precision, resident data, and copies that do not make the host wait.

On a CPU all of it does nothing, so the CPU's results do not depend on this file.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn


def is_gpu(device: torch.device) -> bool:
    """Whether the device wants a few large steps. Tests answer yes for a CPU, to check that way of computing."""
    return device.type != "cpu"


def memory_of(device: torch.device) -> float:
    """A GPU's memory in bytes. One that does not say is taken for a small one."""
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else 8e9


def half_type(device: torch.device) -> torch.dtype | None:
    """bf16 where the GPU has it, fp16 on an older one, and None for float32."""
    if device.type != "cuda":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def mixed_precision(device: torch.device) -> AbstractContextManager:
    return torch.autocast(device.type, half) if (half := half_type(device)) else nullcontext()


@contextmanager
def tensor_cores() -> Iterator[None]:
    """Let CUDA multiply float32 matrices in the format TF32, as torch lets it do for convolutions by default."""
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "tf32"
    try:
        yield
    finally:
        matmul.fp32_precision = before


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA has an error of its own for that, and Apple's MPS only a message."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


class Replayed:
    """A step whose kernels are recorded as a CUDA graph, once for each shape of its inputs, and then replayed.

    Python then launches one graph in place of a hundred kernels. The step must work in place, and give named tensors.
    """

    def __init__(self, step: Callable[..., dict[str, Tensor]]) -> None:
        self.step = step
        self._graphs: dict[tuple, tuple[torch.cuda.CUDAGraph, list[Tensor], dict[str, Tensor]]] = {}

    def __call__(self, *inputs: Tensor) -> dict[str, Tensor]:
        shapes = tuple(each.shape for each in inputs)
        if not inputs[0].is_cuda:
            return self.step(*inputs)
        if shapes not in self._graphs:
            return self._run_and_record(shapes, [each.clone() for each in inputs])
        graph, recorded, outputs = self._graphs[shapes]
        for old, new in zip(recorded, inputs, strict=True):
            old.copy_(new)
        graph.replay()
        return {name: each.clone() for name, each in outputs.items()}

    def _run_and_record(self, shapes: tuple, inputs: list[Tensor]) -> dict[str, Tensor]:
        """Recording computes nothing. It needs a stream of its own, on which the step has run before."""
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            first = self.step(*inputs)
        with torch.cuda.graph(graph, stream=stream):
            self._graphs[shapes] = graph, inputs, self.step(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return first


def send(values: Tensor, device: torch.device) -> Tensor:
    """`values` on the device. A plain copy to a GPU would wait for all the work that is queued there."""
    return values.to(device, non_blocking=device.type not in ("cpu", "mps"))


class Resident:
    """Vectors that stay on the device, and are picked by row numbers from the host."""

    def __init__(self, vectors: Tensor, device: torch.device) -> None:
        self.vectors = vectors.to(device)

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.vectors[send(rows, self.vectors.device)]


def resident(inputs: Any, device: torch.device) -> Any:
    """Vectors or `Sequences`, moved to the device once and for all."""
    if device.type == "cpu" or not len(inputs):
        return inputs
    if isinstance(inputs, Tensor):
        return Resident(inputs, device)
    return inputs.to(device) if hasattr(inputs, "to") else inputs  # or it is there already, or is loaded batch by batch
