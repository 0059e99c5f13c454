"""The options of the `fewlabel` command."""

import argparse
from pathlib import Path

from fewlabel.encoders.settings import FOR_PICTURES, EncoderSettings
from fewlabel.userfiles.formats import ReadOptions

ABOUT = "Learn from few labels: classify your own texts or pictures, or repeat the experiments of two papers."
FILE = "a CSV, TSV, XLSX, JSONL or Parquet table, or a folder of pictures"
PRECISION = "the share of the accepted rows, such as 0.95, whose prediction must be right; only an audit accepts rows"


def _add_reading(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("reading the file", "If fit gets one of these twice, the second is for MORE.")
    group.add_argument("--encoding", action="append", metavar="NAME", help="such as cp1251 (default: detect it)")
    group.add_argument(
        "--sep", action="append", metavar="CHARACTER", help="between cells, or tab or none (default: detect)"
    )
    group.add_argument("--sheet", action="append", metavar="NAME", help="the sheet of an XLSX file (default: largest)")
    header = group.add_mutually_exclusive_group()
    header.add_argument("--header-row", action="append", type=int, metavar="N", help="the row with the column names")
    header.add_argument("--no-header", action="store_true", help="there is none: use column_1, column_2 and so on")


def reading(options: argparse.Namespace, second_file: bool = False) -> ReadOptions:
    """What the user said about FILE, or about MORE."""
    given = {name: vars(options).get(name) for name in ("encoding", "sep", "sheet", "header_row")}
    chosen = {name: values[-1 if second_file else 0] for name, values in given.items() if values}
    return ReadOptions(**chosen, no_header=vars(options).get("no_header", False))


def _add_fitting(fit: argparse.ArgumentParser) -> None:
    add, usual = fit.add_argument, f"{EncoderSettings.encoder}, or {FOR_PICTURES} for pictures"
    add(
        "more",
        type=Path,
        nargs="*",
        default=[],
        metavar="MORE",
        help="more tables or folders, such as a sheet from suggest",
    )
    add("-o", "--output", type=Path, required=True, metavar="MODEL", help="the folder to save the model in")
    add("--label", action="append", metavar="COLUMN", help="the column of labels, or none; repeat it for MORE")
    add("--classes", type=Path, metavar="FILE", help="a list of class names, with which labels are optional")
    add("--class-weight", choices=["balanced"], help="treat rare classes as if they were as common as the others")
    add("--encoder", default="auto", help=f"Hugging Face name or folder (default: {usual})")
    add("--prefix", default="auto", help="words to put before each text (default: those that the encoder expects)")
    add("--encoder-steps", type=int, default=0, metavar="N", help="fine-tune the encoder for N steps; try 60")
    add("--with-encoder", action="store_true", help="copy the encoder into MODEL, so that it runs offline anywhere")
    add("--report", type=Path, metavar="PAGE.html", help="where to write the report (default: MODEL.report.html)")
    add("--seed", type=int, default=0, help="the random seed: the same seed gives the same model (%(default)s)")


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(prog="fewlabel", description=ABOUT)
    commands = made.add_subparsers(dest="command", required=True)
    fit = commands.add_parser("fit", help="train a model on texts or pictures, of which a few have labels")
    suggest = commands.add_parser("suggest", help="list the rows to label next, and look for missing classes")
    evaluate = commands.add_parser("evaluate", help="test a model on labelled rows that it was not trained on")
    predict = commands.add_parser("predict", help="add a predicted label and its confidence to each row of a table")
    audit = commands.add_parser("audit", help="sample rows to label, which guarantees --precision at a 10%% risk")
    commands.add_parser("run", help="regenerate the papers' tables and figures, as ./run_all.sh does")
    commands.add_parser("pack", help="write the missing runs into a folder, for a machine with a GPU and no network")
    commands.add_parser("work", help="train the runs of such a folder for some minutes")
    commands.add_parser("notebooks", help="copy the notebooks and the manual to a folder")
    commands.add_parser("assignment", help="make the students' copy of the assignment, or mark it")
    for command in (predict, suggest, evaluate, audit):
        command.add_argument("model", type=Path, metavar="MODEL", help="the folder that fit wrote")
        command.add_argument("--encoder", help="the name or folder of the model's encoder, if that has moved")
    for command in (fit, predict, suggest, evaluate, audit):
        command.allow_abbrev = False
        command.add_argument("file", type=Path, metavar="FILE", help=FILE)
        command.add_argument(
            "--text", metavar="COLUMN", help="the column of texts, or of pictures' paths (default: detect it)"
        )
        command.add_argument("--force", action="store_true", help="replace the output even if someone has edited it")
        _add_reading(command)
    for command in (suggest, evaluate):
        command.add_argument("--label", metavar="COLUMN", help="the column of labels (default: detect it)")
    evaluate.add_argument("--precision", type=float, metavar="P", help="also try an audit for P on FILE's own labels")
    for command in (predict, audit):
        command.add_argument("--precision", type=float, required=command is audit, metavar="P", help=PRECISION)
        command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help="a .csv or .xlsx to write")
    _add_fitting(fit)
    predict.add_argument("--audit", type=Path, metavar="SHEET", help="the sheet that audit wrote for FILE, filled in")
    audit.add_argument("--extend", type=Path, metavar="SHEET", help="keep the labels of this sheet, and add rows to it")
    audit.add_argument(
        "-n", "--count", type=int, metavar="N", help="how many new rows (default: 5 / (1 - P), and later as needed)"
    )
    suggest.add_argument("-o", "--output", type=Path, metavar="OUT", help="a .csv or .xlsx for you to fill in")
    suggest.add_argument("-n", "--count", type=int, default=20, metavar="N", help="how many rows (%(default)s)")
    evaluate.add_argument("-o", "--report", type=Path, metavar="PAGE.html", help="write a report with plots")
    return made
