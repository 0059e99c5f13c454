"""Checking a student's answer, which is a function, a number or a word."""

import math
import os
import tomllib
from numbers import Real
from pathlib import Path
from typing import Any

from IPython.display import Markdown

from fewlabel.errors import FewlabelError, check_choice
from fewlabel.teaching.code_check import code_feedback
from fewlabel.teaching.code_exercises import CODE_EXERCISES

EXERCISES = tomllib.loads(Path(__file__).with_name("answers.toml").read_text(encoding="utf-8"))


def _is(given: Any, right: Any) -> bool:
    """A whole number must be exact. Any other may be off by 2%, so 0.693 and 0.69 both pass for ln 2."""
    if isinstance(right, str):
        return str(given).strip(" .!").casefold() == right.casefold()
    return given == right if isinstance(right, int) else math.isclose(given, right, rel_tol=0.02, abs_tol=1e-9)


def feedback(name: str, given: Any) -> str:
    check_choice("exercise", name, [*CODE_EXERCISES, *EXERCISES])
    if name in CODE_EXERCISES:
        return code_feedback(CODE_EXERCISES[name], given)
    exercise = EXERCISES[name]
    right, hint = exercise["answer"], exercise["hint"]
    if given is ...:
        return "*In Jupyter, put your answer in place of the dots, and run the cell.*"
    if isinstance(right, str):
        choices = exercise["choices"]
        if not any(_is(given, choice) for choice in choices):
            return f"Answer with one of: {', '.join(map(repr, choices))}."
        return "**Right.**" if _is(given, right) else f"**Not quite.** {hint}"
    given = given.item() if hasattr(given, "shape") and math.prod(given.shape) == 1 else given
    if not isinstance(given, Real) or isinstance(given, bool) or math.isnan(given):
        return "Answer with one number."
    if _is(given, right):
        return "**Right.**"
    for value, cause in exercise.get("slips", []):
        if _is(given, value):
            return f"**Not quite.** {cause}"
    return f"**Too {'high' if given > right else 'low'}.** {hint}"


def check(name: str, answer: Any) -> Markdown:
    """Whether the answer to an exercise is right, and if not, what is wrong with it.

    nbgrader's Validate button runs the notebook, and counts an exercise as failed only if its cell raises an error.
    """
    said = feedback(name, answer)
    if "NBGRADER_VALIDATING" in os.environ and not said.startswith("**Right."):
        raise FewlabelError(said.replace("**", "").strip("*"))
    return Markdown(said)
