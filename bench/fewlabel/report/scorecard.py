"""The papers' claims, each judged on the runs of its own page."""

from typing import Any

import numpy as np
import pandas as pd

from fewlabel.data.catalogue import SOURCES
from fewlabel.errors import counted
from fewlabel.report import claims, tables
from fewlabel.report.claims import HELD, NEEDS_A_GPU, NOT_HELD, OPEN, Control
from fewlabel.report.curves import drops, histories
from fewlabel.report.output import say
from fewlabel.report.sizes import AUTHORS_SIZE, Sizes, size_of
from fewlabel.report.stats import interval, paired
from fewlabel.report.sweeps import each_value, told_apart, with_values
from fewlabel.study.titles import title

SIGNS = {HELD: "✔", NOT_HELD: "✘", OPEN: "?", NEEDS_A_GPU: "∅"}
OF_CEST = {  # by page: each claim, with the method that is said to be better, and the worse one
    "cest_table2": {
        "CEST beats 30 labels per class alone": ("cest", "supervised"),
        "CEST beats standard self-training": ("cest", "self_training"),
        "CEST beats UST": ("cest", "ust"),
        "CEST beats UDA": ("cest", "uda"),
    },
    "cest_table4": {"CEST beats 10 labels per class alone": ("cest", "supervised")},
    "cest_table3": {
        "PHCE adds accuracy": ("cest", "no_robust_loss"),
        "The reliable sub-graph adds accuracy": ("no_robust_loss", "no_reliable_subgraph"),
        "The contrastive term adds accuracy": ("no_reliable_subgraph", "no_smoothness"),
        "Sampling by BALD adds accuracy": ("no_smoothness", "no_sampling"),
    },
    "cest_figure4": {"PHCE steadies the iterations": ("no_robust_loss", "cest")},  # the first is said to drop more
}
OF_NOVEL_CLASSES = {"novel_table3_pseudo_label": "Pseudo-Label", "novel_table4_mean_teacher": "Mean Teacher"}
PLAIN_WORDS = {  # a claim's name identifies its row in `claims.csv`, and a reader sees it with these replacements
    "30 labels per class alone": "the baseline with 30 labels per class",
    "10 labels per class alone": "the baseline with 10 labels per class",
    "steadies the iterations": "makes accuracy steadier over the iterations",
    "equals a pure pool": "does as well as on a pure pool",
}
Row = dict[str, Any]


def _row(claim: str, page: str, runs: pd.DataFrame, pair: tuple[str, str], control: Control, tie: bool = False) -> Row:
    paper, runs, published = page.split("_")[0], runs[runs["method"].isin(pair)], None
    if page == "cest_figure4":
        effect = paired(runs.assign(drops=drops(runs)), *pair, "drops")
    else:
        effect, published = paired(runs, *pair), tables.quoted_effect(page, runs, *pair)
    size, dataset = size_of(runs), runs["dataset"].iloc[0]
    scope = "" if size == AUTHORS_SIZE else size  # how these runs fall short of the authors' own
    control = control if scope else claims.AUTHORS_SIZE
    rule = claims.claimed_tie if tie else claims.claimed_gain
    verdict, reason = rule(effect, published, control)
    control_counts = bool(scope) and rule(effect, published, control._replace(passed=not control.passed))[0] != verdict
    if scope and dataset == "cifar10":
        verdict, reason, control_counts = NEEDS_A_GPU, "", False
    return {
        **{"paper": paper, "claim": claim, "dataset": "average" if paper == "cest" else dataset},
        **{"verdict": verdict, "scope": scope},
        **{"effect": effect.mean, "low": effect.low, "high": effect.high, "runs": effect.pairs},
        "published_effect": published,
        **{"reading": reason, "control": control.finding, "control_passed": control.passed},
        **{"control_counts": control_counts, "page": page, "shown": str(effect), "size": size},
        "run_profile": runs.iloc[0].get("run_profile"),
    }


def part_acted(runs: pd.DataFrame, method: str) -> Control:
    """Whether the part that the next row of Table 3 removes from `method` had any effect on its training."""
    own = runs[runs["method"] == method]
    measures = "seed clipped_share moved_share wrong_edges wrong_reliable_edges contrastive_loss loss".split()
    steps = histories(own).reindex(columns=measures).astype(float)
    if method == "cest":
        return claims.reaches(
            steps["clipped_share"].mean(), claims.CLIPPED, "PHCE caps the gradient for {} of the pseudo-labels"
        )
    if method == "no_robust_loss":
        saved = interval((steps["wrong_edges"] - steps["wrong_reliable_edges"]).groupby(steps["seed"]).mean())
        return (
            claims.above(saved, "The sub-graph should have a lower percentage of wrong edges than the full graph")
            if saved.pairs
            else claims.NOT_MEASURED
        )
    if method == "no_reliable_subgraph":
        share = own["lam"].mean() * (steps["contrastive_loss"] / steps["loss"]).mean()
        return claims.reaches(share, claims.OF_THE_LOSS, "The contrastive term makes up {} of the loss")
    return claims.reaches(steps["moved_share"].mean(), claims.MOVED, "BALD moves {} of the sampling probability")


def of_cest(page: str, runs: pd.DataFrame) -> list[Row]:
    """The claims of that page whose methods are among the runs."""
    is_pretrained = "pretraining_tokens" in runs
    gain = paired(runs, "ust", "pretrained" if is_pretrained else "supervised")
    rows = []
    for claim, pair in OF_CEST[page].items():
        if set(pair) <= set(runs["method"]):
            controls = [claims.above(gain, "UST should beat the first teacher, from which it starts")]
            if page in ("cest_table3", "cest_figure4"):
                controls.append(part_acted(runs, pair[0] if page == "cest_table3" else "cest"))
            rows.append(_row(claim, page, runs, pair, claims.all_of(*controls)))
    return rows


def _pool_stays_on(weighted: pd.DataFrame) -> Control:
    """Some records hold only the whole pool's mean weight, which is a lower bound for the known images' weight."""
    weights = weighted.reindex(columns=["known_weight", "mean_weight"])
    if weights["known_weight"].notna().all():
        return claims.reaches(
            weights["known_weight"].mean(), claims.REAL_WEIGHT, "Known images keep {} of their weight"
        )
    return claims.reaches(weights["mean_weight"].mean(), claims.REAL_WEIGHT, "The whole pool keeps {} of its weight")


def of_novel_classes(page: str, runs: pd.DataFrame) -> list[Row]:
    """The claims of section 6, for each set. The weights are those of the paper's own row, `with_weights_vae`."""
    rows, method, harm = [], OF_NOVEL_CLASSES[page], ("include_pure", "include_dirty")
    for dataset, part in runs.groupby("dataset", sort=False):
        helps = claims.above(
            paired(part, "include_pure", "exclude"), "A pure pool should beat the labelled-only baseline"
        )
        said = {f"Novel classes hurt {method}": (harm, helps, False)}
        is_on = _pool_stays_on(part[part["method"] == "with_weights_vae"])
        for claim, rival, tie, is_claimed in (
            (f"VAE weights help {method}", "include_dirty", False, dataset == "cifar10"),
            (f"With VAE weights, {method} equals a pure pool", "include_pure", True, dataset != "fashion_mnist"),
        ):
            if method == "Pseudo-Label" or is_claimed:
                # A tie means something only if the unweighted dirty pool misses the margin.
                hurts = claims.above(
                    paired(part, *harm), "Novel classes should lower accuracy", claims.MARGIN if tie else 0
                )
                said[claim] = ("with_weights_vae", rival), claims.all_of(helps, hurts, is_on), tie
        rows += [_row(claim, page, part, *how) for claim, how in said.items() if set(how[0]) <= set(part["method"])]
    return rows


def judged(page: str, runs: pd.DataFrame) -> pd.DataFrame:
    """The page's claims, from the runs that have the paper's labels and constants."""
    judge = of_novel_classes if page in OF_NOVEL_CLASSES else of_cest
    is_ours = [not SOURCES[dataset].own for dataset in runs["dataset"]]
    by_value = each_value(told_apart(runs[tables.has_papers_setting(runs, page) & np.array(is_ours)]))
    rows = [
        row | {"claim": with_values(row["claim"], at)} for at, part in by_value.items() for row in judge(page, part)
    ]
    return pd.DataFrame(rows)


def verdicts(page: str, sizes: Sizes) -> pd.DataFrame:
    """Each claim at the largest size that can test it. CEST's claims are about an average over all data sets."""
    if page in OF_NOVEL_CLASSES:
        return judged(page, sizes.answer)
    from_smallest = [judged(page, runs).to_dict("records") for runs in reversed(sizes.whole)]
    return pd.DataFrame({row["claim"]: row for rows in from_smallest for row in rows}.values())


def names_of(found: pd.DataFrame) -> list[str]:
    names = []
    for paper, claim, dataset in zip(found["paper"], found["claim"], found["dataset"], strict=True):
        for words, plainer in PLAIN_WORDS.items():
            claim = claim.replace(words, plainer)
        names.append(claim if paper == "cest" else f"{claim} ({title(dataset)})")
    return names


def in_words(found: pd.DataFrame, linked: bool = False) -> pd.DataFrame:
    """A table in Markdown. Each claim may be `linked` to its page's verdicts."""
    names = names_of(found)
    if linked:
        folders = found["paper"].map({"cest": "cest", "novel": "novel_classes"})
        names = [
            f"[{name}]({folder}/{page}.ipynb#Verdicts)"
            for name, folder, page in zip(names, folders, found["page"], strict=True)
        ]
    columns = {
        "Published effect": ["no figure" if pd.isna(each) else f"{each:+.2f}" for each in found["published_effect"]],
        "Our effect, with its 95% interval": list(found["shown"]),
        "Verdict": [
            f"{SIGNS[v]} **{v}**{r and ': '}{r}" for v, r in zip(found["verdict"], found["reading"], strict=True)
        ],
        "Size of our runs": [f"{each['size']}, {counted(each['runs'], 'seed')}" for _, each in found.iterrows()],
    }
    return pd.DataFrame(columns, pd.Index(names, name="Claim"))


def controls_in_words(found: pd.DataFrame) -> str:
    """A list of what the controls found, each once. It leaves out those on which no verdict rests."""
    lines = []
    for each in found[found["control_counts"]].itertuples():
        where = "10 labels per class" if each.page == "cest_table4" else "30 labels per class"
        if each.paper == "novel":
            where = f"{OF_NOVEL_CLASSES[each.page]} on {title(each.dataset)}"
        outcome = f"{SIGNS[HELD]} **Passed**" if each.control_passed else f"{SIGNS[NOT_HELD]} **Failed**"
        lines += [f"- {outcome} ({where}). {finding}." for finding in each.control.split(". ")]
    opening = "A *control* checks that our set-up could have found the effect. These controls decide a verdict above:\n"
    return "\n".join([opening, *dict.fromkeys(lines)]) if lines else ""


def show_verdicts(page: str, runs: pd.DataFrame | Sizes) -> None:
    found = verdicts(page, runs) if isinstance(runs, Sizes) else judged(page, runs)
    if found.empty:
        say("No claim is judged, because these runs do not use the methods, data or settings of the paper's claims.")
    else:
        say(tables.markdown(in_words(found), is_markdown=True), controls_in_words(found))
