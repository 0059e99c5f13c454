"""Runs that start from the names of the classes."""

import pytest

from fewlabel.errors import FewlabelError

BAD, GOOD = "bad_dull_poor_awful_weak_boring", "good_fine_great_lovely_strong_moving"


@pytest.mark.parametrize(("classes", "low", "high"), [((BAD, GOOD), 80, 100), ((GOOD, BAD), 0, 20)])
def test_without_labels_the_names_alone_decide(text_study, data, classes, low, high):
    (data / "text/sst2/classes.txt").write_text("\n".join(classes))
    found = text_study.collect(text_study.pool_runs("safe", labels_per_class=0, names=True)).iloc[0]
    assert found["labelled"] == 0 and low <= found["accuracy"] <= high


def test_a_run_without_names_has_the_labels_and_score_of_the_usual_run(text_study):
    (start,) = text_study.pool_runs(["safe"])
    usual, ours = text_study.collect([start, *text_study.pool_runs("safe", names=False)]).itertuples()
    assert (ours.labelled, ours.accuracy) == (usual.labelled, usual.accuracy)


def test_a_run_needs_names_or_labels(text_study):
    with pytest.raises(FewlabelError, match="labels_per_class"):
        text_study.pool_runs("safe", labels_per_class=0, names=False)
