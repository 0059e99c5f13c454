"""`fewlabel fit`. What needs torch is imported late, so that a bad file is refused at once."""

from argparse import Namespace
from collections import Counter

from fewlabel.commands.gather import gather
from fewlabel.commands.outputs import check_output
from fewlabel.commands.terminal import shown
from fewlabel.errors import check_number


def run(options: Namespace) -> None:
    check_number("--seed", options.seed, 0, 2**32 - 1, whole=True)
    check_number("--encoder-steps", options.encoder_steps, 0, whole=True)
    if options.report:
        check_output(options.report, options.file, (".html",))
    found = gather(options)
    counts = Counter(filter(None, found.labels))
    print(f"{counts.total():,} are labelled, and {len(found.texts) - counts.total():,} are not.")
    for name in sorted(counts.keys() | found.descriptions.keys()):
        print(f"  {counts[name]:6,}  {shown(name)}", flush=True)

    from fewlabel.commands import findings
    from fewlabel.estimators.cest import CESTClassifier
    from fewlabel.estimators.storage import check_target
    from fewlabel.runtime.devices import device_and_why

    check_target(options.output)
    print(device_and_why())
    chosen = {name: getattr(options, name) for name in ("encoder", "prefix", "encoder_steps", "class_weight")}
    model = CESTClassifier(**chosen, verbose=True, random_state=options.seed)
    model.fit(found.texts, found.labels, picked=found.picked, descriptions=found.descriptions)
    model.columns_ = found.columns

    assessment = model.assessment()
    scores = {"CEST": assessment.accuracy(), "Few labels alone": assessment.accuracy("plain_guess")}
    notes = []
    if options.encoder_steps:
        notes.append("These are for the frozen encoder. Every label has shaped the tuned one, so none can test it.")
    if picked := sum(is_picked and bool(name) for is_picked, name in zip(found.picked, found.labels, strict=True)):
        notes.append(
            f"The {picked:,} labels that suggest asked for are no random sample, so they teach and do not test."
        )
    model.set_params(verbose=False).save(options.output, options.with_encoder)
    told = findings.Findings("Cross-validated accuracy", scores, notes, assessment, found.texts, found.places)
    findings.tell(told, options.report or options.output / "report.html")
    print(f"Saved the model in {options.output}")
