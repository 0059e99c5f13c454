"""UDA's other way of altering a text: translating it into German and back."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import transformers

from fewlabel.errors import FewlabelError, first_line
from fewlabel.runtime.devices import pick_device, seeded

SENTENCES = 12  # the most that are translated of one text, half from each end; the encoder would cut the rest


@lru_cache(maxsize=1)
def load_translator(name: str) -> tuple[Any, Any]:
    try:
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
        return transformers.AutoTokenizer.from_pretrained(name), model.to(pick_device()).eval()
    except (OSError, ValueError) as error:
        raise FewlabelError(
            f"Cannot load the translator {name!r} ({first_line(error)}). Check its name, or set augmentation=tfidf."
        ) from error


def back_translate(texts: Sequence[str], translator: str, seed: int = 0, samples_both: bool = False) -> list[str]:
    """Each sentence into German and back. Sampling the way back at a temperature of 0.9 varies the wording.

    UDA's authors sample both ways.
    """
    tokenizer, model = load_translator(translator)
    split = [re.split(r"(?<=[.!?])\s+", text.strip()) for text in texts]
    split = [each if len(each) <= SENTENCES else each[: SENTENCES // 2] + each[-SENTENCES // 2 :] for each in split]
    sentences = [sentence for each in split for sentence in each]
    order = np.argsort([len(sentence) for sentence in sentences], kind="stable")
    with seeded(seed):
        for rows in np.array_split(order, len(order) // 64 + 1):
            batch = [sentences[row] for row in rows]
            for task, sample in (("English to German", samples_both), ("German to English", True)):
                prompts = [f"Translate {task}: {sentence}" for sentence in batch]
                inputs = tokenizer(prompts, padding=True, truncation=True, max_length=128, return_tensors="pt")
                options = {"do_sample": True, "temperature": 0.9} if sample else {}
                written = model.generate(
                    **inputs.to(model.device), max_new_tokens=2 * inputs["input_ids"].shape[1], **options
                )
                batch = tokenizer.batch_decode(written, skip_special_tokens=True)
            for row, sentence in zip(rows, batch, strict=True):
                sentences[row] = sentence
    done = iter(sentences)
    return [" ".join(next(done) for _ in each) for each in split]
