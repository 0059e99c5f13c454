"""The `fewlabel` command."""

import argparse
import importlib
import io
import sys
from pathlib import Path

from fewlabel.encoders.settings import EncoderSettings
from fewlabel.errors import FewlabelError, short_warnings

FILE = "a CSV, TSV, XLSX, JSONL or Parquet table"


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


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a label may hold what the terminal cannot show
    try:
        with short_warnings():
            importlib.import_module(f"fewlabel.commands.{options.command}").run(options)
    except (FewlabelError, FloatingPointError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nStopped. Nothing was overwritten.", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
