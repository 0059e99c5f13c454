"""The options of the `fewlabel` command."""

import argparse
from pathlib import Path

from fewlabel.encoders.settings import EncoderSettings
from fewlabel.userfiles.formats import ReadOptions

FILE = "a CSV, TSV, XLSX, JSONL or Parquet table"


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading the file", "Given twice to fit, an option's second value is for MORE.")
    group.add_argument("--encoding", action="append", metavar="NAME", help="such as cp1251 (default: find it)")
    group.add_argument("--sep", action="append", metavar="CHARACTER", help="or tab, or none (default: find it)")
    group.add_argument("--sheet", action="append", metavar="NAME", help="of a workbook (default: the largest by far)")
    header = group.add_mutually_exclusive_group()
    header.add_argument("--header-row", action="append", type=int, metavar="N", help="from 1 (default: find it)")
    header.add_argument("--no-header", action="store_true", help="name the columns column_1, column_2 and so on")


def reading(options: argparse.Namespace, second_file: bool = False) -> ReadOptions:
    """What the user said about FILE, or about MORE."""
    given = {name: vars(options).get(name) for name in ("encoding", "sep", "sheet", "header_row")}
    chosen = {name: values[-1 if second_file else 0] for name, values in given.items() if values}
    return ReadOptions(**chosen, no_header=vars(options).get("no_header", False))


def _add_fitting(fit: argparse.ArgumentParser) -> None:
    add = fit.add_argument
    add("more", type=Path, nargs="*", default=[], metavar="MORE", help="more texts or labels, such as a filled sheet")
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the folder to save the model in")
    add("--label", action="append", metavar="COLUMN", help="the column of labels; again for MORE's, or none")
    add("--classes", type=Path, metavar="FILE", help="class names, perhaps with descriptions; then no label is needed")
    add("--class-weight", choices=["balanced"], help="give a rare class as much say as a common one")
    add("--encoder", default=EncoderSettings.encoder, help="a Hugging Face name or folder (%(default)s)")
    add("--prefix", default="auto", help="put before each text (default: what the encoder's authors ask for)")
    add("--encoder-steps", type=int, default=0, metavar="N", help="train the encoder too, which is slower; try 60")
    add("--with-encoder", action="store_true", help="copy the encoder into MODEL, so that it runs offline anywhere")
    add("--report", type=Path, metavar="PAGE.html", help="where to write the report (default: MODEL.report.html)")
    add("--seed", type=int, default=0, help="the same seed gives the same model (%(default)s)")


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="fewlabel", description="A text classifier from a few labels.")
    commands = made.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="learn from a table in which most labels are blank")
    suggest = commands.add_parser("suggest", help="list what to label next, and classes that nobody has named")
    evaluate = commands.add_parser("evaluate", help="test a model on labels that were held back")
    predict = commands.add_parser("predict", help="add a predicted label and its confidence to each row of a table")
    audit = commands.add_parser("audit", help="draw rows to label, so that predict can guarantee a precision")
    commands.add_parser("run", help="regenerate the papers' tables and figures, as ./run_all.sh does")
    for command in (predict, suggest, evaluate, audit):
        command.add_argument("model", type=Path, metavar="MODEL", help="the folder that fit wrote")
        command.add_argument("--encoder", help="the name or folder of the model's encoder, if that has moved")
    for command in (fit, predict, suggest, evaluate, audit):
        command.allow_abbrev = False
        command.add_argument("file", type=Path, metavar="FILE", help=FILE)
        command.add_argument("--text", metavar="COLUMN", help="the column of texts (default: find it)")
        command.add_argument("--force", action="store_true", help="replace an output that is not as fewlabel wrote it")
        _add_reading(command)
    for command in (suggest, evaluate):
        command.add_argument("--label", metavar="COLUMN", help="the column of labels (default: find it)")
    for command in (predict, evaluate, audit):
        command.add_argument("--precision", type=float, required=command is audit, metavar="P", help="such as 0.95")
    for command in (predict, audit):
        command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .csv or .xlsx to write")
    _add_fitting(fit)
    predict.add_argument("--audit", type=Path, metavar="SHEET", help="the sheet that audit wrote for FILE, filled in")
    audit.add_argument("-n", "--count", type=int, metavar="N", help="how many rows (default: 5 / (1 - P))")
    suggest.add_argument(
        "-o", "--output", type=Path, metavar="OUT", help="write the rows to a .csv or .xlsx to fill in"
    )
    suggest.add_argument("-n", "--count", type=int, default=20, metavar="N", help="how many texts (%(default)s)")
    evaluate.add_argument("-o", "--report", type=Path, metavar="PAGE.html", help="write a report with plots")
    return made
