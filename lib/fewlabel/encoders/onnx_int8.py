"""The frozen layers in ONNX Runtime with 8-bit weights: the quick way to encode on a CPU."""

import importlib
import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewlabel.errors import BackendError, first_line
from fewlabel.runtime.cache import cached


def _export(bottom: Any, probe: Tensor) -> np.ndarray:
    """The bytes of the quantised model. The reduced range keeps 8-bit sums from overflowing on AVX2."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tracing warns of each Python branch; `load` compares the outputs instead
        exact, small = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        bottom.model.set_attn_implementation("eager")
        is_text = not probe.is_floating_point()  # texts have any length, and pictures one size
        torch.onnx.export(
            bottom.eval(),
            (torch.full((1, 8), 5) if is_text else probe[None],),
            str(exact),
            input_names=["input_ids"],
            output_names=["states"],
            dynamic_axes={"input_ids": {1: "length"}, "states": {1: "length"}} if is_text else None,
            opset_version=17,
            dynamo=False,
        )
        logging.disable(logging.WARNING)
        try:
            quantize_dynamic(exact, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.disable(logging.NOTSET)
        return np.fromfile(small, np.uint8)


def session(model: np.ndarray, profile_to: Path | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the caller gives each core texts of its own
    options.log_severity_level = 3
    options.enable_profiling, options.profile_file_prefix = profile_to is not None, str(profile_to)
    return onnxruntime.InferenceSession(model.tobytes(), options, providers=["CPUExecutionProvider"])


def states(running: Any, inputs: Tensor) -> Tensor:
    """One text's token ids (length,) to its states (length, width), or one picture's pixels to its vector."""
    return torch.from_numpy(running.run(None, {"input_ids": inputs[None].numpy()})[0][0])


def exported(key: str, make_bottom: Callable[[], Any], probe: Tensor) -> np.ndarray:
    """The quantised model. It is cached, once it agrees with torch on the `probe`."""

    def convert() -> dict[str, np.ndarray]:
        bottom = make_bottom()
        with torch.no_grad():
            expected = bottom(probe[None])[0]
        model = _export(bottom, probe)
        if torch.cosine_similarity(states(session(model), probe), expected, dim=-1).mean() < 0.9:
            raise RuntimeError("its 8-bit states are far from the exact ones")
        return {"model": model}

    try:
        importlib.import_module("onnxruntime")  # which a cached model needs too
        return cached("onnx", key, convert)["model"]
    except (ImportError, RuntimeError) as error:
        raise BackendError(
            f"The onnx-int8 backend cannot run this encoder ({first_line(error)}). Set backend=torch."
        ) from error
