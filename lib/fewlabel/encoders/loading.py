"""Loading a model's parts from a folder, from the disk's copy of the Hub, or else from the Hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from safetensors import SafetensorError

from fewlabel.encoders.settings import folder_revision
from fewlabel.encoders.stated import file_of
from fewlabel.errors import FewlabelError, first_line


def load(name: str, auto_class: Any, **options: Any) -> Any:
    """`from_pretrained` from the disk if it can. Otherwise it asks the Hub first, and offline waits minutes."""
    transformers.logging.disable_progress_bar()
    for local in (True, False):
        try:
            loaded = auto_class.from_pretrained(name, local_files_only=local, trust_remote_code=False, **options)
            if auto_class is transformers.AutoTokenizer and len(loaded) <= len(loaded.all_special_ids):
                raise OSError("it has no vocabulary")  # transformers would read every word as [UNK]
            return loaded
        except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
            cause = error
    raise FewlabelError(
        f"Cannot load the encoder {name!r} ({first_line(cause)}). Check its name and your connection to "
        "huggingface.co, or give a folder that holds the model."
    ) from cause


@contextmanager
def quietly() -> Iterator[None]:
    """transformers would list a checkpoint's unused heads."""
    level = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(level)


def revision_of(name: str) -> str:
    """A hash of a folder's files, or the commit on the Hub."""
    return folder_revision(name) or file_of(name, "config.json").parent.name
