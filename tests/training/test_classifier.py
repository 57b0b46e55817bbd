import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import intentinf
from intentinf import InputError, IntentionClassifier
from tests.chains import rich_log

LOG = rich_log(90)
FRAMES = [rows for _, rows in LOG.groupby("sequence_id", sort=False)]
LISTS = [rows["action"].tolist() for rows in FRAMES]
LABELS = np.array([rows["intention"].iloc[0] for rows in FRAMES])
QUICK = IntentionClassifier("ngram", sources=["counts", "histograms"], trainer="quick")


def test_it_works_in_scikit_learns_tools():
    numbers = np.array([10, 9, -1])[np.unique(LABELS, return_inverse=True)[1]]
    assert cross_val_score(QUICK, LISTS, numbers, cv=2).min() > 0.5
    grid = {"prior": ["learned", [1e9, 1, 1]]}
    search = GridSearchCV(QUICK, grid, cv=2, scoring="neg_log_loss").fit(LISTS, numbers)
    assert search.best_params_ == {"prior": "learned"}
    assert (
        pickle.loads(pickle.dumps(search)).predict(LISTS).tolist() == search.predict(LISTS).tolist()
    )
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_).predict(LISTS)


def test_its_probabilities_are_a_trackers_in_the_order_of_its_classes():
    labels = pd.Series(LABELS).map(dict(zip(np.unique(LABELS), ["b", "Z", "a"], strict=True)))
    fitted = clone(QUICK).set_params(prior=[1, 2, 5]).fit(LISTS, labels)
    prefixes = [LISTS[0][:3], [], ["never seen"], *LISTS[1:12]]
    for prefix, found in zip(prefixes, fitted.predict_proba(prefixes), strict=True):
        tracker = fitted.model_.track({"Z": 1, "a": 2, "b": 5})
        belief = [tracker.belief, *map(tracker.update, prefix)][-1]
        np.testing.assert_allclose(found, [belief.probability[c] for c in "Zab"], atol=1e-5)


def test_a_prior_by_label_is_not_read_by_position():
    numbers = np.array([10, 9, 2])[np.unique(LABELS, return_inverse=True)[1]]
    fitted = clone(QUICK).set_params(prior=pd.Series({10: 5, 2: 1, 9: 2})).fit(LISTS, numbers)
    np.testing.assert_allclose(fitted.predict_proba([[]]), [[1 / 8, 2 / 8, 5 / 8]])


def test_a_frame_for_each_sequence_brings_its_times_and_features():
    fitted = clone(QUICK).set_params(feature_columns=["dwell"]).fit(FRAMES, LABELS)
    assert fitted.model_.sources.cues.names == ("timing", "dwell")
    rows = fitted.model_.predict(LOG, sampler="none", sequence_column="sequence_id")
    expected = rows.pivot(index="sequence_id", columns="intention", values="probability")
    order = [rows["sequence_id"].iloc[0] for rows in FRAMES]
    np.testing.assert_allclose(fitted.predict_proba(FRAMES), expected.loc[order], atol=1e-6)


@pytest.mark.parametrize(
    ("samples", "labels", "message"),
    [
        (LOG, LABELS, "a list of"),
        (["ab", "c"], "xy", "a list of"),
        (LISTS, LABELS[1:], "89 labels"),
    ],
)
def test_what_is_no_list_of_labelled_sequences_is_refused(samples, labels, message):
    with pytest.raises(InputError, match=message):
        clone(QUICK).fit(samples, list(labels))


def as_polars(log):
    return pl.from_pandas(log).with_columns(pl.col("action").cast(pl.Categorical))


@pytest.mark.parametrize("convert", [as_polars, pa.table, lambda log: pa.table(log).to_reader()])
def test_polars_and_arrow_give_what_pandas_gives(convert):
    options = {"model": "ngram", "sources": ["histograms"], "feature_columns": ["dwell", "target"]}
    model = intentinf.fit(convert(LOG), **options)
    assert model.digest == intentinf.fit(LOG, **options).digest
    pd.testing.assert_frame_equal(*(model.predict(x, sampler="none") for x in (convert(LOG), LOG)))


def test_an_unknown_trainer_is_refused_with_the_choices():
    with pytest.raises(InputError, match="default, paper, quick"):
        intentinf.fit(LOG, trainer="fast")
