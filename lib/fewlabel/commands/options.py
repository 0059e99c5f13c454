"""The options of the `fewlabel` command."""

import argparse
from pathlib import Path

from fewlabel.encoders.settings import EncoderSettings
from fewlabel.userfiles.options import ReadOptions

FILE = "a CSV, TSV, XLSX, JSONL or Parquet table"


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group(
        "reading the file", "Given twice to fit, an option's second value is for UNLABELLED."
    )
    group.add_argument("--encoding", action="append", metavar="NAME", help="such as cp1251 (default: find it)")
    group.add_argument("--sep", action="append", metavar="CHARACTER", help="or tab, or none (default: find it)")
    group.add_argument("--sheet", action="append", metavar="NAME", help="of a workbook (default: the largest by far)")
    header = group.add_mutually_exclusive_group()
    header.add_argument("--header-row", action="append", type=int, metavar="N", help="from 1 (default: find it)")
    header.add_argument("--no-header", action="store_true", help="name the columns column_1, column_2 and so on")


def reading(options: argparse.Namespace, second_file: bool = False) -> ReadOptions:
    """What the user said about FILE, or about UNLABELLED."""
    given = {name: vars(options).get(name) for name in ("encoding", "sep", "sheet", "header_row")}
    chosen = {name: values[-1 if second_file else 0] for name, values in given.items() if values}
    return ReadOptions(**chosen, no_header=vars(options).get("no_header", False))


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="fewlabel", description="A text classifier from a few labels.")
    commands = made.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="learn from a table in which most labels are blank")
    predict = commands.add_parser("predict", help="add predicted_label, confidence and novelty to a table")
    suggest = commands.add_parser("suggest", help="list what to label next, and classes that nobody has named")
    for command in (predict, suggest):
        command.add_argument("model", type=Path, metavar="MODEL", help="the folder that fit wrote")
    for command in (fit, predict, suggest):
        command.allow_abbrev = False
        command.add_argument("file", type=Path, metavar="FILE", help=FILE)
        command.add_argument("--text", metavar="COLUMN", help="the column of texts (default: find it)")
        _add_reading(command)
    commands.add_parser("run", help="regenerate the papers' tables and figures, as ./run_all.sh does")
    for command in (fit, suggest):
        command.add_argument("--label", metavar="COLUMN", help="the column of labels (default: find it)")
    fit.add_argument(
        "unlabelled", type=Path, nargs="?", metavar="UNLABELLED", help="a second file, of unlabelled texts"
    )
    fit.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the folder to save the model in"
    )
    fit.add_argument("--encoder", default=EncoderSettings.encoder, help="a Hugging Face name or folder (%(default)s)")
    fit.add_argument(
        "--encoder-steps", type=int, default=0, metavar="N", help="train the encoder too, which is slower; try 15"
    )
    fit.add_argument("--seed", type=int, default=0, help="the same seed gives the same model (%(default)s)")
    predict.add_argument("-o", "--output", type=Path, required=True, metavar="OUT.csv", help="the file to write")
    suggest.add_argument("-n", "--count", type=int, default=20, metavar="N", help="how many texts (%(default)s)")
    return made
