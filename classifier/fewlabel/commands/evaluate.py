"""`fewlabel evaluate`."""

from argparse import Namespace

from fewlabel.commands.findings import Findings, tell
from fewlabel.commands.inputs import model_and_table, promise
from fewlabel.commands.outputs import check_output
from fewlabel.errors import FewlabelError, check_number, short_warnings
from fewlabel.estimators.assessment import Accuracy
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, read_examples


def run(options: Namespace) -> None:
    if options.report:
        check_output(options.report, options.file, (".html",))
    if options.precision is not None:
        check_number("--precision", options.precision, 0, 1)
    with short_warnings() as warned:
        model, table, text = model_and_table(options, MAX_ROWS_IN_MEMORY)
        fitted_on = model.columns_[1]
        label = table.label_column(text, options.label or (fitted_on if table.has(fitted_on) else None))
        examples = read_examples(table, text, label)
        if not any(examples.labels):
            raise FewlabelError(f"The column {table.columns[label]!r} of {table.path} has no labels.")
        assessment = model.set_params(verbose=True).evaluate(examples.texts, examples.labels, options.precision)
        notes = [f"Confidence lies {assessment.calibration_error():.3f} from accuracy on average."]
        if options.precision is not None:
            notes.append(promise(model, model.routing(options.precision), options.precision))
            if len(rows := assessment.tested.query("accepted")):
                accepted = Accuracy(int((rows["guess"] == rows["label"]).sum()), len(rows))
                notes.append(
                    f"Here it accepts {len(rows) / len(assessment.tested):.0%}, with a precision of {accepted}."
                )
    places = [f"{table.path.name}, row {line}" for line in examples.lines]
    scores, doubts = {"This model": assessment.accuracy()}, "Sure mistakes, of the model's or of the labels'"
    found = Findings("Accuracy", scores, notes, warned, model.encoder, assessment, examples.texts, places, doubts)
    tell(found, options.report)
