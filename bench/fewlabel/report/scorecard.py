"""The papers' claims, each judged on the runs of its own page."""

from typing import Any

import pandas as pd

from fewlabel.report import claims, tables
from fewlabel.report.claims import HELD, NOT_HELD, NOT_TESTED, OPEN, Control
from fewlabel.report.curves import drops, histories
from fewlabel.report.output import say
from fewlabel.report.stats import by_seed, interval, paired
from fewlabel.study.titles import title

SIGNS = {HELD: "✔", NOT_HELD: "✘", OPEN: "?", NOT_TESTED: "∅"}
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
}
OF_NOVEL_CLASSES = {"novel_table3_pseudo_label": "Pseudo-Label", "novel_table4_mean_teacher": "Mean Teacher"}
Row = dict[str, Any]


def _row(claim: str, page: str, runs: pd.DataFrame, pair: tuple[str, str], control: Control, tie: bool = False) -> Row:
    paper, published = page.split("_")[0], None
    effect = paired(runs, *pair, "drops" if page == "cest_figure4" else "accuracy")
    if page != "cest_figure4" and tables.at_papers_setting(runs, page):
        theirs = tables.quoted(page, list(runs["dataset"].unique())).mean(axis=1)
        published = theirs[pair[0]] - theirs[pair[1]] if theirs.notna().any() else None
    found, reading = claims.verdict(effect, published, control, tie)
    return {
        "paper": paper,
        "claim": claim,
        "dataset": "average" if paper == "cest" else runs["dataset"].iloc[0],
        "verdict": found,
        "scope": _scope(runs),
        **{"effect": effect.mean, "low": effect.low, "high": effect.high, "runs": effect.pairs},
        "published_effect": published,
        **{"reading": reading, "control": control.finding, "control_passed": control.passed},
        **{"page": page, "shown": str(effect)},
    }


def _self_training_gains(runs: pd.DataFrame) -> Control:
    """Table 3 has standard self-training under another name, and Table 4 has only UST."""
    method = next((name for name in ("self_training", "no_sampling", "ust") if name in set(runs["method"])), "ust")
    return claims.pool_gains(paired(runs, method, "supervised"), "UST" if method == "ust" else "Self-training")


def part_acted(runs: pd.DataFrame, method: str) -> Control:
    """Whether the part that Table 3 takes from `method` next made a difference in its runs."""
    own = runs[runs["method"] == method]
    measures = [
        "seed",
        "clipped_share",
        "moved_share",
        "wrong_edges",
        "wrong_reliable_edges",
        "contrastive_loss",
        "loss",
    ]
    steps = histories(own).reindex(columns=measures).astype(float)
    if method == "cest":
        return claims.acted(steps["clipped_share"].mean(), claims.CLIPPED, "PHCE clips {} of the pseudo-labels")
    if method == "no_robust_loss":
        saved = (steps["wrong_edges"] - steps["wrong_reliable_edges"]).groupby(steps["seed"]).mean()
        return claims.fewer_wrong_edges(interval(saved))
    if method == "no_reliable_subgraph":
        share = own["lam"].mean() * (steps["contrastive_loss"] / steps["loss"]).mean()
        return claims.acted(share, claims.OF_THE_LOSS, "λR is {} of the loss")
    return claims.acted(steps["moved_share"].mean(), claims.MOVED, "BALD moves {} of the draw")


def of_cest(page: str, runs: pd.DataFrame) -> list[Row]:
    """The claims of that page whose methods are among the runs."""
    present = set(runs["method"])
    if page == "cest_figure4":
        runs = runs.assign(drops=drops(runs))
        unsteady = claims.unsteadiness(interval(by_seed(runs, "drops").get("no_robust_loss", pd.Series())))
        control = claims.all_of(_self_training_gains(runs), part_acted(runs, "cest"), unsteady)
        return [_row("PHCE steadies the iterations", page, runs, ("no_robust_loss", "cest"), control)]
    rows, theirs = [], tables.published(page).groupby("method")["accuracy"].mean()
    for claim, (better, worse) in OF_CEST[page].items():
        if {better, worse} <= present:
            room = claims.room(paired(runs, "full", worse), theirs[better] - theirs[worse])
            part = [part_acted(runs, better)] if page == "cest_table3" else []
            rows.append(
                _row(claim, page, runs, (better, worse), claims.all_of(_self_training_gains(runs), *part, room))
            )
    return rows


def of_novel_classes(page: str, runs: pd.DataFrame) -> list[Row]:
    """The claims of section 6, for each set. The weights are those of the paper's own row, `with_weights_vae`."""
    rows, method, harm = [], OF_NOVEL_CLASSES[page], ("include_pure", "include_dirty")
    for dataset, part in runs.groupby("dataset", sort=False):
        helps = claims.pure_pool_helps(paired(part, "include_pure", "exclude"))
        said = {f"Novel classes hurt {method}": (harm, helps, False)}
        # Known images are nearer on average, so the whole pool's mean weight is a floor for theirs.
        weights = part[part["method"] == "with_weights_vae"].reindex(columns=["known_weight", "mean_weight"])
        on = claims.pool_stays_on(weights["known_weight"].fillna(weights["mean_weight"]).mean())
        for claim, rival, tie, is_claimed in (
            (f"VAE weights help {method}", "include_dirty", False, dataset == "cifar10"),
            (f"With VAE weights, {method} equals a pure pool", "include_pure", True, dataset != "fashion_mnist"),
        ):
            if method == "Pseudo-Label" or is_claimed:
                control = claims.all_of(helps, claims.harm_to_repair(paired(part, *harm), tie), on)
                said[claim] = ("with_weights_vae", rival), control, tie
        rows += [_row(claim, page, part, *how) for claim, how in said.items() if set(how[0]) <= set(part["method"])]
    return rows


def judged(page: str, runs: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(of_novel_classes(page, runs) if page in OF_NOVEL_CLASSES else of_cest(page, runs))


def _scope(runs: pd.DataFrame) -> str:
    if "trainable_layers" in runs:
        return {0: "frozen encoder", 1: "last layer trained", "all": ""}.get(
            runs["trainable_layers"].iloc[0], "top layers trained"
        )
    return "short runs" if runs["steps_per_epoch"].max() else ""


def names_of(found: pd.DataFrame) -> list[str]:
    return [
        each.claim if each.paper == "cest" else f"{each.claim} ({title(each.dataset)})" for each in found.itertuples()
    ]


def in_words(found: pd.DataFrame, linked: bool = False) -> pd.DataFrame:
    """A table of two columns, which a phone can show. Each claim may be `linked` to its page's verdicts."""
    names = names_of(found)
    if linked:
        folders = found["paper"].map({"cest": "cest", "novel": "novel_classes"})
        names = [
            f"[{name}]({folder}/{page}.ipynb#Verdicts)"
            for name, folder, page in zip(names, folders, found["page"], strict=True)
        ]
    words = [
        f"{SIGNS[each.verdict]} **{each.verdict}**: {each.reading}. Ours: {each.shown}"
        + ("" if pd.isna(each.published_effect) else f"; quoted: {each.published_effect:+.2f}")
        + f". Control: {each.control}."
        for each in found.itertuples()
    ]
    return pd.DataFrame({"Verdict, and the effect in points": words}, pd.Index(names, name="Claim"))


def show_verdicts(page: str, runs: pd.DataFrame) -> None:
    found = judged(page, runs)
    say(tables.markdown(in_words(found)) if len(found) else "These runs lack the methods that the claims are about.")
