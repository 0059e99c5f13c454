"""The tools that `CESTClassifier` is compared with, each as an estimator that takes -1 for an unlabelled row."""

import importlib.util
import tempfile
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, normalize
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from fewlabel.encoders.encoder import Encoder
from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError
from fewlabel.runtime.devices import pick_device
from fewlabel.settings import Amount, Positive, settings_part

PEERS = {  # and the settings that each reads
    "logistic_regression": ("inner_weight", "regression_c"),
    "sklearn_self_training": ("inner_weight", "self_training_c", "least_confidence"),
    "label_spreading": ("inner_weight", "neighbours", "clamping"),
}


@settings_part
class PeerSettings:
    """They were chosen like ours: on the pools' hidden labels, with other seeds."""

    inner_weight: Amount = 0.5  # of the encoder's inner layer beside its last
    regression_c: Annotated[float, Field(ge=1e-6)] = 10.0  # the inverse penalty of regression on the labels alone
    self_training_c: Annotated[float, Field(ge=1e-6)] = 100.0  # and inside `SelfTrainingClassifier`
    least_confidence: Annotated[float, Field(ge=0, le=0.999)] = 0.75  # of a guess that it keeps
    neighbours: Positive = 40  # in the graph of `LabelSpreading`
    clamping: Annotated[float, Field(ge=0.001, le=0.999)] = 0.5  # its alpha


def on_the_labels(model: Any) -> Any:
    return SelfTrainingClassifier(model, max_iter=0)  # which fits the labelled rows alone


def peer(name: str, settings: PeerSettings, pool: np.ndarray) -> Any:
    """It reads vectors (n, layers, width), centred on the `pool` and normalised, as its best results need."""
    centre = pool.mean(0)

    def centred(vectors: np.ndarray) -> np.ndarray:
        last, *inner = map(normalize, (vectors - centre).swapaxes(0, 1))
        return normalize(np.hstack([last, *(settings.inner_weight * each for each in inner)]))

    if name == "label_spreading":
        model = LabelSpreading("knn", n_neighbors=settings.neighbours, alpha=settings.clamping)
    elif name == "sklearn_self_training":
        regression = LogisticRegression(C=settings.self_training_c, max_iter=1000)
        model = SelfTrainingClassifier(regression, threshold=settings.least_confidence)
    else:
        model = on_the_labels(LogisticRegression(C=settings.regression_c, class_weight="balanced", max_iter=1000))
    return make_pipeline(FunctionTransformer(centred), model)


def has_setfit() -> bool:
    return importlib.util.find_spec("setfit") is not None


class SetFit:
    """SetFit (Tunstall et al., 2022) fine-tunes its encoder on pairs of the labelled texts. It is an optional extra."""

    def __init__(self, settings: EncoderSettings, **arguments: Any) -> None:
        if not has_setfit():
            raise FewlabelError("SetFit is an optional extra. Install it with: pip install -e '.[peers]'")
        from setfit import SetFitModel

        self.encoder, self.arguments = Encoder(settings), arguments
        self.model = SetFitModel.from_pretrained(settings.encoder, device=str(pick_device()))
        self.model.model_body.max_seq_length = settings.max_tokens

    def _as_we_read(self, texts: np.ndarray) -> list[str]:
        """With the encoder's prefix, and with a long text's end kept, which SetFit itself would cut off."""
        tokens = self.encoder.tokens(list(texts)).items
        return [self.encoder.tokenizer.decode(ids, skip_special_tokens=True) for ids in tokens]

    def fit(self, texts: np.ndarray, y: np.ndarray) -> None:
        from datasets import Dataset
        from setfit import Trainer, TrainingArguments

        known = Dataset.from_dict({"text": self._as_we_read(texts[y >= 0]), "label": y[y >= 0].tolist()})
        quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
        with tempfile.TemporaryDirectory() as scratch:
            arguments = TrainingArguments(output_dir=scratch, **self.arguments, **quiet)
            Trainer(model=self.model, args=arguments, train_dataset=known).train()

    def predict(self, texts: np.ndarray) -> np.ndarray:
        return self.model.predict(self._as_we_read(texts), as_numpy=True, use_labels=False, show_progress_bar=False)
