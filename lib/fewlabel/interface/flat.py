"""People, profiles and records name each setting alone, as in `confidence`. This maps those names onto the methods."""

from dataclasses import fields
from typing import Any

from fewlabel.errors import FewlabelError
from fewlabel.later.fixmatch import FixMatch
from fewlabel.later.flexmatch import FlexMatch
from fewlabel.later.freematch import FreeMatch
from fewlabel.later.openmatch import OpenMatch
from fewlabel.later.pi_model import PiModel
from fewlabel.later.softmatch import SoftMatch
from fewlabel.later.vat import VAT
from fewlabel.novel.mean_teacher import MeanTeacher
from fewlabel.novel.pseudo_label import PseudoLabel
from fewlabel.settings import Flat, Tree
from fewlabel.training.data import Training
from fewlabel.training.method import Method, attributes


class Settings(Tree):
    """Every setting of a run on images. The defaults are a short run by the papers' equations."""

    training: Training
    method: Method
    pseudo_label: PseudoLabel
    mean_teacher: MeanTeacher
    fixmatch: FixMatch
    openmatch: OpenMatch
    pi_model: PiModel
    vat: VAT
    flexmatch: FlexMatch
    freematch: FreeMatch
    softmatch: SoftMatch

    def __init__(self, has: Any = None, /, **given: Any) -> None:
        super().__init__(has, **given)
        ramp = {name: self.read[name] for name in ("ramp_start", "ramp_end", "epochs") if name in self.read}
        if self.a and list(ramp.values()) != sorted(ramp.values()):  # the pool would never get its full weight
            got = ", ".join(f"{name}={value}" for name, value in ramp.items())
            raise FewlabelError(f"The ramp must fit in the run: {' <= '.join(ramp)}; got {got}.")


NAMES: dict[type[Method], str] = {kind: name for name, kind in list(Settings.__annotations__.items())[2:]}
IMAGE_METHODS: dict[str, Method] = {name: kind() for kind, name in NAMES.items()}


def built_on(method: Method) -> type[Method]:
    """The nearest of our classes that the method derives from."""
    return next(kind for kind in type(method).__mro__ if kind in NAMES or kind is Method)


def our_fields(method: Method) -> list[str]:
    """Its fields that have a flat name."""
    return [each.name for each in fields(built_on(method))]


def own_parameters(method: Method) -> Flat:
    """What a reader's class adds. These never meet our settings, even if they have the same names."""
    added = {each.name: getattr(method, each.name) for each in fields(method)} | attributes(method)
    return {name: value for name, value in added.items() if not hasattr(built_on(method), name)}


def chosen_settings(method: Method) -> Flat:
    """Those of our settings that were chosen for this method: by its keywords, by its class, or afterwards."""
    ours, own, keywords = built_on(method), own_parameters(method), vars(method)["_chosen"]
    redefined = {name for kind in type(method).__mro__ if kind not in ours.__mro__ for name in vars(kind)}
    found = {name: value for name, value in keywords.items() if name not in own}
    for name in our_fields(method):
        if name in found or name in redefined or getattr(method, name) != getattr(ours, name):
            found[name] = getattr(method, name)
    return found


def configured(method: Method, settings: Settings) -> Method:
    """A copy of the method, whose fields have their values in `settings`."""
    return method.changed(**{name: settings.values[name] for name in our_fields(method)})
