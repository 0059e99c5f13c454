"""What `predict` and `audit` say about an audit: its outcome so far, and the commands that take it further."""

import os
import shlex
import subprocess
from argparse import Namespace
from itertools import count
from pathlib import Path

import numpy as np

from fewlabel.estimators.auditing import advice, tally
from fewlabel.refine.audit import RISK
from fewlabel.refine.audit_plan import Plan

PASSED_ON = ("text", "encoder", "encoding", "sep", "sheet", "header_row")  # options that the next command needs too


def command(options: Namespace, name: str, output: Path, *more: object) -> str:
    """Another command on the same model and file, as it would be typed."""
    words = ["fewlabel", name, options.model, options.file, "-o", output, "--precision", options.precision, *more]
    for option in PASSED_ON:
        if value := getattr(options, option):
            words += [f"--{option.replace('_', '-')}", value[0] if isinstance(value, list) else value]
    words += ["--no-header"] * options.no_header
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([str(word) for word in words])


def unused(beside: Path, stem: str) -> Path:
    """A name for a new table, in the folder and the format of another."""
    paths = (beside.with_stem(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def tell_outcome(wrong: np.ndarray, accepted: np.ndarray, precision: float, plan: Plan, noun: str) -> None:
    print(tally(wrong))
    if accepted.any():
        print(
            f"It guarantees a precision of {100 * precision:g}% for {accepted.sum():,} of the {len(wrong):,} {noun}s, "
            f"with a {RISK:.0%} risk of being wrong."
        )
    else:
        print(f"That does not confirm a precision of {100 * precision:g}% for any rows.")
    print(advice(plan, wrong, accepted))


def tell_commands(options: Namespace) -> None:
    """The two that follow `predict`."""
    sheet, extend = unused(options.output, "audit"), ["--extend", options.audit] if options.audit else []
    print(f"  {command(options, 'audit', sheet, *extend)}")
    print(f"Fill in the blank labels of {sheet}, and then:")
    print(f"  {command(options, 'predict', options.output, '--audit', sheet)}")
