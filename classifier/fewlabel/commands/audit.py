"""`fewlabel audit`."""

from argparse import Namespace

from fewlabel.commands.audit_sheet import Filled, Stamp, read_sheet, sheet_rows
from fewlabel.commands.audit_steps import command, tell_outcome, unused
from fewlabel.commands.inputs import model_and_table, predictions, texts_by_line
from fewlabel.commands.outputs import check_output
from fewlabel.commands.pages import page_beside, write_page
from fewlabel.errors import FewlabelError, check_number, counted
from fewlabel.estimators.auditing import OTHER
from fewlabel.refine.audit_plan import plan
from fewlabel.userfiles.spreadsheet import write_table
from fewlabel.userfiles.table import MAX_ROWS
from fewlabel.userfiles.written import check_replaceable


def run(options: Namespace) -> None:
    if options.count is not None:
        check_number("-n", options.count, 1, whole=True)
    check_output(options.output, [options.file, options.extend], options.force)
    model, table, text = model_and_table(options, MAX_ROWS)
    if table.noun == "picture":
        check_replaceable(page_beside(options.output), options.force)
    stamp = Stamp.of(model, table, text, options.precision)
    labels, is_stamped = read_sheet(options.extend, model, table, text, stamp) if options.extend else Filled({}, False)
    audit, wrong = model._audit(predictions(model, table, text), options.precision, labels, is_stamped)
    if not len(audit.ranked):
        raise FewlabelError(f"The encoder can read no text of {table.path}, so no row can be accepted.")
    planned, sheet = plan(audit, wrong, options.count), options.extend
    if labels:
        tell_outcome(wrong, audit.accepted(wrong), options.precision, planned, table.noun)
    if planned.rows:
        sheet = options.output
        write_table(sheet, sheet_rows(table, text, stamp, labels, planned.rows, sheet), options.force)
        below = f", below the {len(labels):,} that you have labelled" if labels else ""
        print(f"Wrote {counted(len(planned.rows), 'row')} to {sheet}{below}.")
        if table.noun == "picture":
            pictures = [picture for _, picture in texts_by_line(table, text)]
            numbered = [(f"Row {n}", pictures[row]) for n, row in enumerate(sorted(planned.rows), len(labels) + 2)]
            write_page("sheet.html", page_beside(sheet), options.force, sheet=sheet, pictures=numbered, groups=None)
            print(f"{page_beside(sheet)} shows those pictures.")
        print(f"Label each one. If no class fits, write {OTHER!r}. Then:")
    else:
        print("No sheet was written. To label more rows all the same, give -n. To write the predictions:")
    print(f"  {command(options, 'predict', unused(options.output, 'predicted'), '--audit', sheet)}")
