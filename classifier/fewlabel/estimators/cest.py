"""`CESTClassifier`: a classifier of texts or pictures, from a few labels and an unlabelled pool."""

import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
from torch import Tensor

from fewlabel.cest.settings import Settings
from fewlabel.encoders.pictures import mark_of
from fewlabel.errors import FewlabelError, check_choice, check_number
from fewlabel.estimators import auditing, storage, upgrade
from fewlabel.estimators.assessment import Assessment
from fewlabel.estimators.base import training
from fewlabel.estimators.inputs import Encoded, text_marks
from fewlabel.estimators.labels import as_classes, given_labels, warn_of_odd_labels
from fewlabel.estimators.with_encoder import WithEncoder
from fewlabel.refine.audit import Audit
from fewlabel.refine.audit_plan import first_sample, plan, rehearsal
from fewlabel.refine.held_out import HeldOut, doubt
from fewlabel.refine.picking import STRATEGIES, pick
from fewlabel.refine.recipe import FOREIGN, HARMFUL, Fitted, Labels, fit_vectors
from fewlabel.runtime.cpu import threads
from fewlabel.runtime.devices import seeded
from fewlabel.spelling import plain, worded

UNEQUAL = 10  # a class that is this many times rarer than another is worth a word; among few, twice their number
FINDINGS = ["first", "second", "confidence", "novelty", "safety"]  # all that is kept of a batch's texts
FALLBACKS = {
    FOREIGN: "The pool looks foreign: few of the unlabelled texts resemble the labelled ones.",
    HARMFUL: "The pool seems to do harm: in cross-validation, the unlabelled texts do not improve the accuracy.",
}


class CESTClassifier(WithEncoder):
    """Contrast-enhanced self-training on an encoder's vectors, made safe for real pools, with calibrated probabilities.

    X holds texts or pictures (a list, or one pandas column), or ready-made embeddings (n, width). A picture is a path
    or a Pillow image. In y, -1, None and NaN mark an unlabelled row.

    Parameters
    ----------
    encoder
        A Hugging Face name or folder. "auto" is intfloat/e5-base-v2 for texts, and facebook/dinov2-small for pictures.
    backend
        "onnx-int8", "torch", or "auto", which takes the first on a CPU if it works for the encoder.
    max_tokens
        A longer text is cut.
    prefix
        Put before each text. "auto" takes the encoder's default prompt, or "query: " for e5.
    encoder_steps
        Fine-tune the encoder for so many steps, on confident pseudo-labels; try 60. With 0 it stays frozen.
    iterations
        Rounds of self-training; 0 trains on the labels alone.
    novel_safe
        Set aside the unlabelled texts that look like none of the labelled classes.
    class_weight
        None expects classes as common as in the pool; "balanced" treats all as equally common; a dict
        multiplies each class's probability.
    tau
        PHCE's clip (eq. 16).
    lam
        The weight of the contrastive term.
    k
        The edges that a node keeps (eq. 13).
    verbose
        Show progress while texts are encoded.
    random_state
        A seed, for the same model every time.

    Attributes
    ----------
    classes_
        The labels, sorted.
    class_shares_
        The estimated share of each class in the pool; with a fallback, among the labels.
    fallback_
        "", or why the model rests on the labels alone: "foreign", "harmful" or "no pool".
    n_set_aside_
        How many unlabelled rows were left out of the training because they look novel. Copies count once.
    """

    _evidence: tuple[Tensor, HeldOut] | None  # the first holds the labelled rows' places in X

    def __init__(
        self,
        encoder: str = "auto",
        *,
        backend: str = "auto",
        max_tokens: int = 192,
        prefix: str = "auto",
        encoder_steps: int = 0,
        iterations: int = 5,
        novel_safe: bool = True,
        class_weight: str | Mapping[Any, float] | None = None,
        tau: float = 10.0,
        lam: float = 0.75,
        k: int = 2,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.encoder = encoder
        self.backend = backend
        self.max_tokens = max_tokens
        self.prefix = prefix
        self.encoder_steps = encoder_steps
        self.iterations = iterations
        self.novel_safe = novel_safe
        self.class_weight = class_weight
        self.tau = tau
        self.lam = lam
        self.k = k
        self.verbose = verbose
        self.random_state = random_state

    @training()
    def fit(self, X: Any, y: Any, *, picked: Any = None, descriptions: Mapping[Any, str] | None = None) -> Self:
        """Learn from the rows X and their labels y. Encoded texts are cached on disk, so a refit is quick.

        `picked` is true for the rows that were labelled because a model suggested them. They are no random sample, so
        they do not test. `descriptions` maps classes to words that describe them; with it, no label is needed.
        """
        settings = Settings(iterations=self.iterations, tau=self.tau, lam=self.lam, k=self.k, passes=4)
        check_choice("novel_safe", self.novel_safe, (True, False))
        check_choice("backend", self.backend, ("auto", "onnx-int8", "torch"))
        if not isinstance(self.class_weight, Mapping):
            check_choice("class_weight", self.class_weight, (None, "balanced"))
        check_number("encoder_steps", self.encoder_steps, 0, whole=True)
        for learnt in ("model_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(learnt, None)
        texts, descriptions = self._examples(X, fitting=True), descriptions or {}
        if (texts is None or self._reads_pictures) and (self.encoder_steps or descriptions):
            asked = "encoder_steps" if self.encoder_steps else "descriptions"
            held = "pictures" if self._reads_pictures else "embeddings"
            raise FewlabelError(f"{asked} needs texts, and X holds {held}. Pass texts, or leave it out.")
        rows = self._numbers(X, fitting=True) if texts is None else texts
        known, classes = self._read_labels(rows, y, list(descriptions))
        check_consistent_length(rows, picked)
        weights = self._class_weights()
        count, self._reader, self._notes, self._tuning = int(known.sum()), None, {}, None
        self._probes, self._holds_encoder = None, False
        if texts is not None:
            given = self.classes_[classes[:count].numpy()].tolist()
            labelled = [texts[row] for row in known.nonzero()[:, 0].tolist()]
            warn_of_odd_labels(
                [(self._identity(each), str(each)) for each in labelled], given, list(descriptions), self._noun
            )
        is_text = torch.arange(len(classes)) < count
        is_sample = is_text.clone()
        if picked is not None:
            is_sample[:count] &= ~torch.tensor(np.asarray(picked, dtype=bool))[known]

        def fit_to(vectors: Tensor, iterations: int) -> Fitted:
            labelled = vectors[known]
            if descriptions:  # names lie apart from texts, so their centre is moved onto the texts'
                described = self.encode([str(words) for words in descriptions.values()])
                labelled = torch.cat([labelled, described - described.mean(0) + vectors.mean(0)])
            labels, balanced = Labels(labelled, classes, is_text, is_sample), self.class_weight == "balanced"
            loop = settings.changed(iterations=iterations)
            with seeded(self._seed()), threads(1):
                return fit_vectors(labels, vectors[~known], loop, self.novel_safe, balanced, weights)

        if isinstance(rows, Tensor):
            self._labelled, fitted = None, fit_to(rows, self.iterations)
        else:
            fitted = self._fit_texts(rows, known, classes[:count], fit_to)
        self.model_, self.fallback_, self._reference = fitted.model.double(), fitted.fallback, fitted.reference
        self.n_set_aside_ = fitted.set_aside
        self._evidence = known.nonzero()[:, 0], HeldOut(*(each[:count] for each in fitted.held_out))
        self._warn_of_the_pool()
        return self

    def _class_weights(self) -> Tensor:
        given = self.class_weight if isinstance(self.class_weight, Mapping) else {}
        given = dict(zip(as_classes(given, self.classes_), given.values(), strict=True))
        for name, weight in given.items():
            check_choice("class in class_weight", name, self.classes_.tolist())
            check_number("A class's weight", weight, 1e-9, 1e9)
        return torch.tensor([float(given.get(name, 1)) for name in self.classes_.tolist()])

    def _warn_of_the_pool(self) -> None:
        shares, names = self.class_shares_, self.classes_.tolist()
        if self.fallback_ in FALLBACKS:
            message = f"{FALLBACKS[self.fallback_]} The model uses the labelled texts only."
            warnings.warn(worded(message, self._noun), stacklevel=4)
        if self.class_weight is None and shares.max() >= min(UNEQUAL, 2 * len(names)) * shares.min():
            warnings.warn(
                f"The classes seem very unequal: {shares.max():.0%} are {names[shares.argmax()]!r}, and "
                f"{shares.min():.1%} are {names[shares.argmin()]!r}. To find more of a rare class, at the price of "
                "false alarms, set class_weight='balanced' (--class-weight balanced).",
                stacklevel=4,
            )

    @property
    def class_shares_(self) -> np.ndarray:
        return self.model_.shares.numpy()

    @property
    def knows_novelty_(self) -> bool:
        """Whether there were labels enough to say how far a text of a known class may stray."""
        return self.model_.novelty.can_tell

    def novelty(self, X: Any) -> np.ndarray:
        """From 0 to 1: how unlike every labelled class each row of X is. A new text of a known class has about 0.5.

        A text that the encoder cannot read has 1. With too few labels to tell, the others have NaN.
        """
        return self.predict_proba_and_novelty(X)[1]

    def predict_proba_and_novelty(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """`predict_proba` and `novelty` of X, from one pass through the encoder."""
        chances, found = self._read(X)
        return chances, found.novelty.copy()

    def _read(self, X: Any) -> tuple[np.ndarray, np.recarray]:
        """The probabilities, and a record of FINDINGS for each row. The commands pass the latter on in place of X."""
        check_is_fitted(self, "model_")
        vectors = self._vectors(X)
        logits, strangeness = self.model_(vectors), self.model_.strangeness(vectors)
        chances, novelty = logits.softmax(1).numpy(), strangeness.sigmoid().numpy()
        safety = self._reference.safety(vectors, strangeness, chances.max(1))
        if not self.knows_novelty_:
            warnings.warn("With so few labels the model cannot tell what is novel.", stacklevel=3)
            novelty[:] = np.nan
        if (texts := self._examples(X)) is not None:
            unreadable = self.unreadable(texts)
            novelty[unreadable], safety[unreadable] = 1, 0
        first, second = (-chances).argsort(1, kind="stable")[:, :2].T.astype(np.int32)
        columns = first, second, chances.max(1), novelty, safety
        return chances, np.rec.fromarrays(columns, names=FINDINGS)  # type: ignore[call-overload]

    def assessment(self) -> Assessment:
        """How each label of the fit was predicted while it was held out, and before any `encoder_steps`."""
        check_is_fitted(self, "model_")
        if self._evidence is None:
            raise FewlabelError("This model is from an earlier fewlabel, which kept no test of it. Fit it again.")
        rows, held_out = self._evidence
        named = {"label": held_out.labels, "guess": held_out.guesses, "plain_guess": held_out.plain_guesses}
        columns = {name: self.classes_[numbers.numpy()] for name, numbers in named.items()}
        columns |= {name: getattr(held_out, name).numpy() for name in ("confidence", "doubt", "tested")}
        return Assessment(pd.DataFrame(columns, rows.numpy()), self.classes_.tolist())

    def evaluate(self, X: Any, y: Any, precision: float | None = None) -> Assessment:
        """How the rows of X with a label in y are predicted. They should be a random sample, unlike an audit's rows.

        Texts whose labels the fit had are left out, and copies of a text count once. With a `precision`, an audit is
        tried on these rows, with their labels. The columns `audited` and `accepted` show what it asks for and accepts.
        """
        check_is_fitted(self, "model_")
        (known, labels), texts = given_labels(y), self._examples(X)
        rows, labels = np.flatnonzero(known), as_classes(labels, self.classes_)
        if not len(rows):
            raise FewlabelError("No row to be evaluated has a label.")
        if texts is None:
            chances, found = self._read(X)
            check_consistent_length(chances, known)
            chances, found, is_copy = chances[rows], found[rows].view(np.recarray), np.zeros(len(rows), bool)
        else:
            check_consistent_length(texts, known)
            is_new = np.array([not self.was_labelled(texts[row]) for row in rows])
            if not is_new.any():
                raise FewlabelError(
                    worded(
                        "The model was taught every labelled text here. Give labelled texts that are new.", self._noun
                    )
                )
            if not is_new.all():
                warnings.warn(
                    f"{self._noun.capitalize()}s left out, since the model was trained on them: {(~is_new).sum():,}.",
                    stacklevel=2,
                )
            rows, labels, texts = rows[is_new], labels[is_new], [texts[row] for row in rows[is_new]]
            chances, found = self._read(texts)
            is_copy = pd.Series(zip(map(self._identity, texts), labels, strict=True)).duplicated().to_numpy()
        classes = self.classes_.astype(object)
        if unknown := sorted(map(repr, set(labels) - set(classes))):
            warnings.warn(
                f"The model has no class {', '.join(unknown[:10])}. Such {self._noun}s count as errors.", stacklevel=2
            )
        own = (chances * (labels[:, None] == classes)).sum(1)
        columns = {"label": labels, "guess": classes[chances.argmax(1)], "confidence": chances.max(1)}
        columns |= {"doubt": doubt(torch.tensor(own), len(classes)).numpy(), "tested": ~is_copy}
        if precision is not None:
            audit, unlabelled = self._audit(found, precision, {})
            *_, wrong = unlabelled, *rehearsal(audit, labels != columns["guess"])
            columns |= {"audited": ~np.isnan(wrong), "accepted": audit.accepted(wrong)}
        return Assessment(pd.DataFrame(columns, rows), classes.tolist())

    def accepted(self, X: Any, precision: float = 0.95, audit: Mapping[int, Any] | None = None) -> np.ndarray:
        """A mask of the rows of X whose predictions need no checking. Without an `audit`, there are none.

        `audit` maps every row that the method `audit` has given for this X to its true label. The accepted rows are
        then guaranteed to reach `precision` together, with a 10% risk that they do not. That is the risk of the whole
        audit, however often it is extended.
        """
        test, wrong = self._audit(X, precision, labels := dict({} if audit is None else audit))
        if not labels:
            warnings.warn(
                "Only an audit accepts rows, so nothing is accepted. Label the "
                f"{min(first_sample(precision), len(wrong)):,} rows that model.audit(X, {precision}) gives, and then "
                f"call model.accepted(X, {precision}, audit={{row: label}}).",
                stacklevel=2,
            )
            return np.zeros(len(wrong), bool)
        auditing.warn_of_unknown_labels(labels.values(), self.classes_)
        if not (mask := test.accepted(wrong)).any():
            planned = plan(test, wrong)
            how = f" model.audit(X, {precision}, labels=audit) gives those rows." if planned.rows else ""
            warnings.warn(
                f"{auditing.tally(wrong)} That does not confirm a precision of {100 * precision:g}%, so nothing is "
                f"accepted. {auditing.advice(planned, wrong, mask)}{how}",
                stacklevel=2,
            )
        return mask

    def audit(
        self, X: Any, precision: float = 0.95, count: int | None = None, labels: Mapping[int, Any] | None = None
    ) -> list[int]:
        """The positions of the rows of X to label for `accepted`: a random sample of the safest ones.

        Label them without a look at the predictions. A text of no known class takes the label "other". To extend the
        audit, pass all of its `labels` so far. You then get further rows, or none if more are not worth the work.

        `count` is the number of new rows. By default it is 5 / (1 - precision) at first, and later as many as needed.
        """
        if count is not None:
            check_number("count", count, 1, whole=True)
        return plan(*self._audit(X, precision, dict({} if labels is None else labels)), count).rows

    def _audit(
        self, X: Any, precision: float, labels: Mapping[int, Any], is_checked: bool = False
    ) -> tuple[Audit, np.ndarray]:
        """The audit of X, and which rows the `labels` show to be wrong. `is_checked` vouches that they are its sample.

        Another machine may rank a few rows otherwise. A checked sample then has gaps, which an extension fills.
        """
        check_number("precision", precision, 0, 1)
        batch = X if isinstance(X, np.recarray) else self._read(X)[1]
        audit = Audit(batch.safety, precision, auditing.seed_of(self.model_))
        wrong = auditing.errors_among(labels, self.classes_[batch.first], self.classes_)
        if not is_checked:
            auditing.check_sampled(audit, wrong)
        return audit, wrong

    def suggest(self, X: Any, count: int = 20, strategy: str = STRATEGIES[0]) -> list[int]:
        """The positions of the `count` rows of X that are most worth labelling. Tell the next `fit`, with `picked`.

        The `strategy` "margin" takes the rows whose two likeliest classes are closest, and "spread_margin" spreads such
        rows over clusters. "bald" goes by the disagreement among passes with dropout, and "random" is a control.
        With any other, at most a quarter of the rows look novel, unless X has too few that do not.
        """
        check_is_fitted(self, "model_")
        check_number("count", count, 1, whole=True)
        check_choice("strategy", strategy, STRATEGIES)
        vectors, texts = self._vectors(X, cache=True), self._examples(X)
        rows = [row for row in range(len(vectors)) if texts is None or not self.was_labelled(texts[row])]
        if len(rows) < len(vectors):  # a large pool is not copied without need
            vectors = vectors[rows]
        labelled = len(self._evidence[0]) if self._evidence else 0
        with seeded(self._seed()):
            return [rows[place] for place in pick(self.model_, vectors, count, strategy, labelled)] if rows else []

    def _identity(self, example: Any) -> str:
        """Equal for copies of a text, or of a picture."""
        return mark_of(example) if self._reads_pictures else plain(example)

    def was_labelled(self, text: Any) -> bool:
        """Whether the fit had a label for this example. A model that travelled without its hashes cannot tell."""
        check_is_fitted(self, "model_")
        if self._labelled is None:
            warnings.warn(
                "This model has come without MODEL.hashes.json, so the texts that it was trained on cannot be left "
                "out. They may be suggested again, and they would make an evaluation look too good.",
                stacklevel=1,
            )
        example = Path(text) if self._reads_pictures and isinstance(text, str) else text
        return bool(self._labelled and self._labelled & text_marks(example))

    @property
    def columns_(self) -> tuple[str | None, str | None]:
        """The columns of texts and of labels in the file that it was fitted on, if it was. They are saved with it."""
        text, label = self._notes.get("columns", (None, None))
        return text, label

    @columns_.setter
    def columns_(self, names: tuple[str, str | None]) -> None:
        self._notes["columns"] = names

    def save(self, folder: str | PathLike, with_encoder: bool = False) -> None:
        """Write the fitted model. `with_encoder` copies the encoder in, so that the folder runs offline.

        Hashes of the labelled texts go beside the folder, into FOLDER.hashes.json, which only you can read.
        """
        check_is_fitted(self, "model_")
        is_inside = self._reader is not None and Path(self._reader.encoder).is_relative_to(Path(folder).resolve())
        encoder = self._encoder_folder() if with_encoder or self._holds_encoder or is_inside else None
        storage.write(Path(folder), *self._description(), encoder, self._labelled)

    @classmethod
    def load(cls, folder: str | PathLike, **parameters: Any) -> Self:
        """Read what `save` wrote; no code is run from it. Give `encoder` if that has moved."""
        loaded, own = super().load(folder, **parameters), storage.encoder_in(Path(folder))
        loaded._holds_encoder = own is not None
        if place := parameters.get("encoder", own):
            loaded._move_encoder(place)
        return loaded

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state if "_saved" in state else upgrade.pickled_classifier(state))

    def _numbers(self, X: Any, fitting: bool) -> Tensor:
        """(n, layers, width). Ready-made embeddings are one layer."""
        if isinstance(X, Encoded):
            return X.vectors
        checked = validate_data(self, X, dtype=np.float32 if fitting else np.float64, reset=fitting)
        return torch.tensor(np.ascontiguousarray(checked))[:, None]

    def _vectors(self, X: Any, cache: bool = False) -> Tensor:
        if (texts := self._examples(X)) is not None:
            return self.encode(texts, cache=cache)
        if self._reader is not None and not isinstance(X, Encoded):
            raise FewlabelError(worded("This model was fitted on texts. Pass a list of one or more texts.", self._noun))
        return self._numbers(X, fitting=False)

    def _logits(self, X: Any) -> Tensor:
        return self.model_(self._vectors(X))

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        facts, tensors = self._encoder_state()
        if self._evidence:
            rows, held_out = self._evidence
            tensors |= {f"evidence.{name}": part for name, part in ({"rows": rows} | held_out._asdict()).items()}
        tensors |= {f"reference.{name}": part for name, part in self._reference._asdict().items()}
        facts |= {"fallback": self.fallback_, "set_aside": self.n_set_aside_}
        return facts, self.model_.state_dict() | tensors

    def _restore(self, facts: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        self._restore_encoder(facts, tensors)
        self._labelled = frozenset(facts["labelled"]) if "labelled" in facts else None
        own = {name: part for name, part in tensors.items() if not name.startswith(("evidence.", "reference."))}
        self.model_, self.fallback_ = upgrade.model(own), facts.get("fallback", "")
        self.n_set_aside_ = facts.get("set_aside", 0)
        self._evidence, self._reference = None, upgrade.reference(self.model_, tensors)
        if "evidence.rows" in tensors:
            held_out = HeldOut(*(tensors[f"evidence.{name}"] for name in HeldOut._fields))
            self._evidence = tensors["evidence.rows"], held_out
