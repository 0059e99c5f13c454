"""`fewlabel fit`. What needs torch is imported late, so that a bad file is refused at once."""

from argparse import Namespace
from collections import Counter

from fewlabel.commands.gather import Gathered, gather
from fewlabel.commands.outputs import check_output, shown
from fewlabel.errors import check_number, counted, short_warnings
from fewlabel.spelling import worded
from fewlabel.userfiles.written import check_replaceable, is_ours


def run(options: Namespace) -> None:
    check_number("--seed", options.seed, 0, 2**32 - 1, whole=True)
    check_number("--encoder-steps", options.encoder_steps, 0, whole=True)
    with short_warnings() as warned:
        found = gather(options)
        counts = Counter(filter(None, found.labels))
        print(f"{counts.total():,} are labelled, and {len(found.texts) - counts.total():,} are not.")
        for name in sorted(counts.keys() | found.descriptions.keys()):
            print(f"  {counts[name]:6,}  {shown(name)}", flush=True)
        _fit(options, found, warned)


def _fit(options: Namespace, found: Gathered, warned: list[str]) -> None:
    from fewlabel.commands import findings
    from fewlabel.commands.pages import galleries_of
    from fewlabel.estimators import storage
    from fewlabel.estimators.cest import CESTClassifier
    from fewlabel.refine.picking import strange_groups
    from fewlabel.runtime.devices import device_and_why

    folder = options.output.resolve()
    storage.check_target(options.output, options.force)
    beside, inside = storage.beside(folder, "report.html"), folder / "report.html"  # early releases wrote the second
    check_output(options.report or beside, [options.file, *options.more, options.classes], options.force, (".html",))
    for path in (inside, storage.beside(folder, storage.HASHES)):
        check_replaceable(path, options.force)
    print(device_and_why())
    chosen = {name: getattr(options, name) for name in ("encoder", "prefix", "encoder_steps", "class_weight")}
    model = CESTClassifier(**chosen, verbose=True, random_state=options.seed)
    model.fit(found.texts, found.labels, picked=found.picked, descriptions=found.descriptions)
    model.columns_ = found.columns

    assessment, notes = model.assessment(), []
    scores = {"Labelled-only baseline": assessment.accuracy("plain_guess")}
    if model.fallback_:
        notes.append("This model does not use unlabelled texts. It is a logistic regression on the labelled ones.")
    else:
        scores = {"CEST": assessment.accuracy()} | scores
        notes.append("CEST, the saved model, also learns from the unlabelled texts. The baseline does not.")
        notes.append(assessment.what_the_pool_did())
    if model.n_set_aside_:
        unlike = counted(model.n_set_aside_, "unlabelled text")
        notes.append(f"Set aside as unlike every labelled class, and not learnt from: {unlike}.")
    if options.encoder_steps:
        notes.append("These are for the frozen encoder. Fine-tuning used every label, so none is left to test it.")
    if picked := sum(is_picked and bool(name) for is_picked, name in zip(found.picked, found.labels, strict=True)):
        notes.append(f"{picked:,} later labels are no random sample, so they are used for training but not testing.")
    model.set_params(verbose=False).save(options.output, options.with_encoder)
    inside.unlink(missing_ok=True)  # a report quotes texts, and the folder gets handed over
    if is_ours(beside):
        beside.unlink()
    heading = "Cross-validated accuracy"
    notes, encoder = [worded(note, found.noun) for note in notes], str(model.encoder_)
    told = findings.Findings(heading, scores, notes, warned, encoder, assessment, found.texts, found.places, found.noun)
    pool = [each for each, name in zip(found.texts, found.labels, strict=True) if not name]
    if found.noun == "picture" and pool and model.knows_novelty_:
        told = told._replace(groups=galleries_of(strange_groups(model.model_, model.encode(pool)), pool))
    findings.tell(told, options.report or beside, options.force)
    print(f"Saved the model in {options.output}")
