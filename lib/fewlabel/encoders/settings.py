"""Which encoder reads the texts, and how much of it is trained."""

from dataclasses import dataclass
from pathlib import Path

from fewlabel.errors import FewlabelError, check_number
from fewlabel.runtime.files import digest, file_digest
from fewlabel.settings import Checked, choice, number

STATES_VERSION = 2  # raise it when the same settings would give other states


@dataclass(frozen=True)
class EncoderSettings(Checked):
    encoder: str = "intfloat/e5-base-v2"  # a name on the Hugging Face Hub, or a folder
    backend: str = choice("onnx-int8", "torch")  # what runs the frozen layers
    trainable_layers: int | str = 0  # counted from the top; "all" trains the embeddings too
    max_tokens: int = number(192, 8)
    # "auto" is as the model states. "padded_mean" is the mean over all `max_tokens` positions, padding included.
    pooling: str = choice("auto", "mean", "cls", "modules", "padded_mean")
    prefix: str = "auto"  # put before each text; "auto": the model's default prompt, or "query: " for e5
    kept_tokens: str = choice("ends", "start")  # of a longer text: a third from its start and the rest from its end

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trainable_layers != "all":
            check_number("trainable_layers, unless 'all',", self.trainable_layers, 0, whole=True)
            if self.pooling == "padded_mean":
                raise FewlabelError("pooling='padded_mean' needs trainable_layers='all': no padding is cached.")
        for name in ("encoder", "prefix"):
            if not isinstance(getattr(self, name), str):
                raise FewlabelError(f"{name} must be text; got {getattr(self, name)!r}.")


def folder_revision(encoder: str, pattern: str = "*") -> str | None:
    """A hash of the files of an encoder that is a folder, so that new weights there outdate its records."""
    if not Path(encoder).is_dir():
        return None
    return digest([file_digest(file) for file in sorted(Path(encoder).glob(pattern)) if file.is_file()])
