"""What UDA needs beyond the head's and the optimiser's settings, which it shares with CEST."""

from dataclasses import dataclass

from fewlabel.settings import Checked, choice, number


@dataclass(frozen=True)
class UdaSettings(Checked):
    """The defaults are for a frozen encoder. `docs/cest.md` says how they were chosen."""

    augmentation: str = choice("tfidf", "back_translation")
    replaced_share: float = number(0.2, 0, 1)  # of a text's words, under "tfidf"
    translator: str = "google/flan-t5-base"  # an instruction-tuned model that knows English and German
    rounds: int = number(10, 1)  # each ends with a checkpoint
    steps_per_round: int = number(40, 1)
    unlabelled_ratio: int = number(3, 1)  # unlabelled texts in a batch, for each labelled one
    consistency_weight: float = number(1.0, 0)
    confidence: float = number(0.3, 0, 1)  # a text counts if its guess is this far on the way from 1 / C to 1
    temperature: float = number(0.2, 0.01)  # below 1, it sharpens the guess
    annealing: str = choice("none", "linear", "log", "exp")
