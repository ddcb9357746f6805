"""Named columns mean the same in any order, or are refused."""

import calibre
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

NAMES = np.array(["cat", "dog", "emu"])


@pytest.fixture
def sample():
    rng = np.random.default_rng(0)
    P = rng.dirichlet([3, 2, 1], 300)
    y = (rng.random((300, 1)) > P.cumsum(axis=1)).sum(axis=1)
    frame = pd.DataFrame(P, columns=NAMES)
    return y, frame, frame[["emu", "cat", "dog"]]


@pytest.mark.parametrize("by_label", [True, False])
def test_a_prior_shift_scores_by_the_columns_names(sample, by_label):
    y, frame, moved = sample
    prior = dict(zip(NAMES, [3, 2, 1], strict=True)) if by_label else [1, 1, 1]
    shift = calibre.PriorShift(prior, prior)
    assert_allclose(shift.transform(moved), moved)
    assert shift.fit(moved).score(moved, NAMES[y]) == pytest.approx(-calibre.log_loss(y, frame))
    if by_label:
        assert shift.predict(moved).tolist() == frame.idxmax(axis=1).tolist()


def test_a_misspelt_prior_is_named(sample):
    old, new = dict.fromkeys(NAMES.tolist(), 1), {"cat": 1, "dgo": 1, "emu": 1}
    with pytest.raises(ValueError, match="to_prior has the label 'dgo'"):
        calibre.adjust_prior(sample[1], from_prior=old, to_prior=new)


@pytest.mark.parametrize("kind", [calibre.ScoreSummary, calibre.CalibrationMonitor])
def test_batches_of_numbered_labels_keep_their_columns(sample, kind):
    y, frame, moved = sample
    with pytest.raises(ValueError, match="earlier rows had the order"):
        kind().update(y, frame).update(y, frame).update(y, moved)


def test_xarray_coordinates_name_the_classes(sample):
    y, frame, moved = sample
    table = xr.DataArray(moved.to_numpy(), dims=["row", "class"], coords={"class": list(moved)})
    assert calibre.log_loss(NAMES[y], table) == pytest.approx(calibre.log_loss(y, frame))


def test_an_evaluation_names_its_event():
    frame = pd.DataFrame([[0.8, 0.2], [0.3, 0.7]], columns=["stay", "churn"])
    assert "for the event stay" in str(calibre.evaluate(["stay", "churn"], frame))
