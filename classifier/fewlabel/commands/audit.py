"""`fewlabel audit`."""

from argparse import Namespace

from fewlabel.commands.inputs import model_and_table, predictions, texts_by_line
from fewlabel.commands.outputs import AUDITED, check_output
from fewlabel.errors import counted
from fewlabel.userfiles.spreadsheet import write_table
from fewlabel.userfiles.table import MAX_ROWS


def run(options: Namespace) -> None:
    check_output(options.output, [options.file], options.force)
    model, table, text = model_and_table(options, MAX_ROWS)
    rows = set(model.audit(predictions(model, table, text), options.precision, options.count))
    sample = [[str(line), words, ""] for row, (line, words) in enumerate(texts_by_line(table, text)) if row in rows]
    write_table(options.output, [[AUDITED, "text", "label"], *sample], options.force)  # type: ignore[list-item]
    print(f"Wrote {counted(len(rows), 'row')} to {options.output}. Label each one; if no class fits, write 'other'.")
    print(f"Then run predict on the same file, with --precision {options.precision} --audit {options.output}")
