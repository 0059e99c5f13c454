"""`fewlabel evaluate`."""

from argparse import Namespace

from fewlabel.commands.findings import Findings, tell
from fewlabel.commands.outputs import check_output
from fewlabel.commands.saved import model_and_table, promise
from fewlabel.errors import FewlabelError, check_number
from fewlabel.userfiles.names import key
from fewlabel.userfiles.table import MAX_ROWS_IN_MEMORY, read_examples


def run(options: Namespace) -> None:
    if options.report:
        check_output(options.report, options.file, (".html",))
    if options.precision is not None:
        check_number("--precision", options.precision, 0, 1)
    model, table, text = model_and_table(options, MAX_ROWS_IN_MEMORY)
    fitted_on = model.columns_[1]
    label = table.label_column(text, options.label or (fitted_on if table.has(fitted_on) else None))
    examples = read_examples(table, text, label)
    labelled = [row for row, name in enumerate(examples.labels) if name]
    rows = [row for row in labelled if not model.was_labelled(examples.texts[row])]
    if not labelled:
        raise FewlabelError(f"The column {table.columns[label]!r} of {table.path} has no labels.")
    if not rows:
        raise FewlabelError(
            f"The model was taught every labelled text of {table.path}. Give labels that you held back."
        )

    classes = {key(str(name)): name for name in model.classes_.tolist()}
    texts, names = [examples.texts[row] for row in rows], [str(examples.labels[row]) for row in rows]
    notes = [f"Left out, since the fit had their labels: {len(labelled) - len(rows):,}."] if rows != labelled else []
    if unknown := sorted({name for name in names if key(name) not in classes}):
        notes.append(f"The model has no class {', '.join(map(repr, unknown[:10]))}. Such texts count as errors.")
    model.classes_ = model.classes_.astype(str).astype(object)  # a file's labels are text, whatever the fit's were
    spelt = [str(classes.get(key(name), name)) for name in names]
    assessment = model.set_params(verbose=True).evaluate(texts, spelt)
    notes.append(f"Confidence lies {assessment.calibration_error():.3f} from accuracy on average.")
    if options.precision is not None:
        routing = model.routing(options.precision)
        accepted = assessment.accuracy(least_confidence=routing.threshold)
        notes.append(promise(model, routing, options.precision))
        if accepted.tested:
            notes.append(f"Here it accepts {accepted.tested / len(rows):.0%}, with a precision of {accepted}.")
    places = [f"{table.path.name}, row {examples.lines[row]}" for row in rows]
    scores, doubts = {"This model": assessment.accuracy()}, "Sure mistakes, of the model's or of the labels'"
    tell(Findings("Accuracy", scores, notes, assessment, texts, places, doubts), options.report)
