"""Running an encoder that is not plain, such as one with max pooling or T5 inside, in sentence-transformers."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError, first_line


def sentence_transformer(
    settings: EncoderSettings, prefix: str, device: torch.device
) -> Callable[[Sequence[str]], Tensor]:
    """A function from texts to their vectors (n, width). A long text loses its end."""
    from sentence_transformers import SentenceTransformer  # late, since it takes seconds and plain encoders do without

    try:
        model = SentenceTransformer(settings.encoder, device=str(device)).float()
        model.max_seq_length = min(limit for limit in (model.max_seq_length, settings.max_tokens) if limit > 0)
        model.encode(["A text."], prompt=prefix, show_progress_bar=False)
    except Exception as error:  # its modules and the architectures under them raise errors of every kind
        raise FewlabelError(
            f"sentence-transformers cannot run the encoder {Path(settings.encoder).name!r} ({first_line(error)}). "
            "Choose another, or encode the texts yourself and give CESTClassifier the embeddings."
        ) from error

    def encode(texts: Sequence[str]) -> Tensor:
        size = 1 if device.type == "cpu" else 32  # on a CPU, padding costs more than batches save
        return torch.from_numpy(model.encode(list(texts), prompt=prefix, batch_size=size, show_progress_bar=False))

    return encode
