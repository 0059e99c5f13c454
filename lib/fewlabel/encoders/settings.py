"""Which encoder reads the texts, and how much of it is trained."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fewlabel.errors import FewlabelError, check_number
from fewlabel.runtime.files import digest, file_digest
from fewlabel.settings import settings_part

STATES_VERSION = 2  # raise it when the same settings would give other states
FOR_PICTURES = "facebook/dinov2-small"  # the default encoder of pictures


@settings_part
class EncoderSettings:
    encoder: str = "intfloat/e5-base-v2"  # a name on the Hugging Face Hub, or a folder
    backend: Literal["onnx-int8", "torch"] = "onnx-int8"  # what runs the frozen layers
    trainable_layers: int | str = 0  # counted from the top; "all" trains the embeddings too
    max_tokens: Annotated[int, Field(ge=8)] = 192
    # "auto" is as the model states. "padded_mean" is the mean over all `max_tokens` positions, padding included.
    pooling: Literal["auto", "mean", "cls", "modules", "padded_mean"] = "auto"
    prefix: str = "auto"  # put before each text; "auto": the model's default prompt, or "query: " for e5
    # Of a longer text: a third from its start and the rest from its end, or only its start.
    kept_tokens: Literal["ends", "start"] = "ends"

    def __post_init__(self) -> None:
        if self.trainable_layers != "all":
            check_number("trainable_layers, unless 'all',", self.trainable_layers, 0, whole=True)
            if self.pooling == "padded_mean":
                raise FewlabelError("pooling='padded_mean' needs trainable_layers='all': no padding is cached.")


def folder_revision(encoder: str, pattern: str = "*") -> str | None:
    """A hash of the files of an encoder that is a folder, so that new weights there outdate its records."""
    if not Path(encoder).is_dir():
        return None
    return digest([file_digest(file) for file in sorted(Path(encoder).glob(pattern)) if file.is_file()])
