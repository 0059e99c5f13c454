"""The frozen layers in ONNX Runtime with 8-bit weights: the quick way to encode on a CPU."""

import logging
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from fewlabel.encoders.layers import Bottom
from fewlabel.errors import BackendError, first_line
from fewlabel.runtime.cache import cached


def _export(bottom: Bottom) -> np.ndarray:
    """The bytes of the quantised model. The reduced range keeps 8-bit sums from overflowing on AVX2."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # tracing warns of each Python branch; `load` compares the outputs instead
        exact, small = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        bottom.model.set_attn_implementation("eager")
        torch.onnx.export(
            bottom.eval(),
            (torch.full((1, 8), 5),),
            str(exact),
            input_names=["input_ids"],
            output_names=["states"],
            dynamic_axes={"input_ids": {1: "length"}, "states": {1: "length"}},
            opset_version=17,
            dynamo=False,
        )
        logging.disable(logging.WARNING)
        try:
            quantize_dynamic(exact, small, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.disable(logging.NOTSET)
        return np.fromfile(small, np.uint8)


def _session(model: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # the caller gives each core texts of its own
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.tobytes(), options, providers=["CPUExecutionProvider"])
    return lambda input_ids: session.run(None, {"input_ids": input_ids})[0]


def load(key: str, make_bottom: Callable[[], Bottom], probe: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function from token ids (1, length) to states. The export is cached, once it agrees with torch on `probe`."""

    def convert() -> dict[str, np.ndarray]:
        bottom = make_bottom()
        with torch.no_grad():
            expected = bottom(torch.from_numpy(probe))
        model = _export(bottom)
        if torch.cosine_similarity(torch.from_numpy(_session(model)(probe)), expected, dim=-1).mean() < 0.9:
            raise RuntimeError("its 8-bit states are far from the exact ones")
        return {"model": model}

    try:
        return _session(cached("onnx", key, convert)["model"])
    except (ImportError, RuntimeError) as error:
        raise BackendError(
            f"The onnx-int8 backend cannot run this encoder ({first_line(error)}). Set backend=torch."
        ) from error
