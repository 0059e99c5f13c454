"""`fewlabel evaluate`."""

from argparse import Namespace

from fewlabel.commands.chosen import leave_out_chosen
from fewlabel.commands.findings import Findings, tell
from fewlabel.commands.inputs import model_and_table
from fewlabel.commands.outputs import check_output
from fewlabel.errors import FewlabelError, counted, short_warnings
from fewlabel.estimators.assessment import Accuracy
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, read_examples


def run(options: Namespace) -> None:
    if options.report:
        check_output(options.report, [options.file], options.force, (".html",))
    with short_warnings() as warned:
        model, table, text = model_and_table(options, MAX_ROWS_IN_MEMORY, labelled=True)
        if options.file.is_dir() and not table.has("label"):
            raise FewlabelError(f"{options.file} has no labels. Put its pictures into a subfolder for each class.")
        fitted_on = model.columns_[1]
        label = table.label_column(text, options.label or (fitted_on if table.has(fitted_on) else None))
        examples = read_examples(table, text, label)
        notes = leave_out_chosen(table, examples)
        if not any(examples.labels):
            raise FewlabelError(f"The column {table.columns[label]!r} of {table.path} has no labels.")
        assessment = model.set_params(verbose=True).evaluate(examples.texts, examples.labels, options.precision)
        error = assessment.calibration_error()
        notes.append(f"The model's confidence differs from its accuracy by {error:.1%} on average.")
        if options.precision is not None:
            rows, asked = assessment.tested.query("accepted"), counted(assessment.rows["audited"].sum(), "label")
            share, right = len(rows) / len(assessment.tested), int((rows["guess"] == rows["label"]).sum())
            outcome = f"{share:.0%} of them. Their precision is {Accuracy(right, len(rows))}" if len(rows) else "none"
            notes.append(f"An audit of these {table.noun}s would ask for {asked}, and accept {outcome}.")
    places = list(map(table.where, examples.lines, examples.texts))
    scores, doubts = {"This model": assessment.accuracy()}, "Confident predictions that differ from the label"
    found = Findings(
        "Accuracy", scores, notes, warned, str(model.encoder_), assessment, examples.texts, places, table.noun, doubts
    )
    tell(found, options.report, options.force)
