"""Default fits to logs that are downsampled, repeated, in time order, or rounded."""

import calibre
import numpy as np
import pytest
from catalogue import CALIBRATORS
from scipy.special import expit, logit, softmax


def drawn(rng, P):
    return (rng.random((len(P), 1)) > P.cumsum(axis=1)).sum(axis=1).clip(max=P.shape[1] - 1)


def entropy(truth, q):
    """The expected log loss."""
    if q.ndim == 1:
        truth, q = np.c_[1 - truth, truth], np.c_[1 - q, q]
    return -(truth * np.log(q.clip(1e-300))).sum(axis=1).mean()


def cases_and_controls(rng, count=500):
    """The log odds are N(-7.4, 1), for a rate of 0.1%."""
    z = np.r_[rng.normal(-6.4, 1, count), rng.normal(-7.4, 1, count)]
    y = np.arange(2 * count) < count
    return z, y, calibre.sampling_weights(np.where(y, 0.001, 0.999))


SMOOTHED = {
    "auto": calibre.AutoCalibrator,
    "platt": calibre.PlattCalibrator,
    "vector": calibre.VectorScaler,
    "matrix": calibre.MatrixScaler,
    "spline": calibre.SplineCalibrator,
    "venn-abers": calibre.VennAbersCalibrator,
    "histogram": calibre.HistogramCalibrator,
    "centered": lambda: calibre.CenteredIsotonicCalibrator(smoothing=True),
    "per-class": calibre.PerClassCalibrator,
}


@pytest.mark.parametrize("trained_on", [0, 6.9], ids=["population", "sample"])
@pytest.mark.parametrize("name", SMOOTHED)
def test_a_downsampled_fit_is_as_good_as_a_plain_fit_and_a_shift(name, trained_on):
    rng, ours, plain = np.random.default_rng(0), [], []
    population = rng.normal(-7.4, 1, 50_000)
    new, truth = expit(population + trained_on), expit(population)
    for _ in range(8):
        z, y, weights = cases_and_controls(rng)
        p = expit(z + trained_on)
        fitted = calibre.from_json(SMOOTHED[name]().fit(p, y, weights).to_json())
        shifted = calibre.adjust_prior(
            SMOOTHED[name]().fit(p, y).transform(new), from_prior=0.5, to_prior=0.001
        )
        for found, q in (ours, fitted.transform(new)), (plain, shifted):
            found.append([entropy(truth, q), q.mean() / truth.mean()])
    (loss, ratio), (plain_loss, plain_ratio) = np.mean(ours, axis=0), np.mean(plain, axis=0)
    assert loss < 1.003 * plain_loss
    assert abs(ratio - 1) < max(0.05, abs(plain_ratio - 1) + 0.01)


def test_the_low_half_of_very_rare_risks_stays_low():
    rng = np.random.default_rng(0)
    p = expit(rng.normal(-10, 2, 5_000_000))
    y = rng.random(len(p)) < p
    kept = y | (rng.random(len(p)) < 0.001)
    auto = calibre.AutoCalibrator().fit(
        p[kept], y[kept], calibre.sampling_weights(np.where(y, 1, 1000)[kept])
    )
    low = p[:100_000][p[:100_000] < expit(-10)]
    assert auto.transform(low).mean() == pytest.approx(low.mean(), rel=0.3)


@pytest.mark.parametrize(
    "make", [calibre.AutoCalibrator, calibre.VectorScaler, calibre.SegmentCalibrator]
)
def test_downsampled_classes_get_their_true_shares(make):
    rng = np.random.default_rng(0)
    z = rng.normal(0, 1, (400_000, 3)) + np.array([0, -6, -7])
    y, features = drawn(rng, softmax(z, axis=1)), {"noise": rng.integers(0, 5, len(z))}
    kept = (y > 0) | (rng.random(len(y)) < 0.005)
    more = [
        {"features": {"noise": features["noise"][rows]}}
        if make is calibre.SegmentCalibrator
        else {}
        for rows in (kept, ...)
    ]
    weights = calibre.sampling_weights(np.where(y > 0, 1, 200)[kept])
    fitted = make(from_logits=True).fit(1.3 * z[kept], y[kept], weights, **more[0])
    assert fitted.transform(1.3 * z, **more[1]).mean(axis=0) == pytest.approx(
        np.bincount(y) / len(y), rel=0.08
    )


@pytest.mark.parametrize("name", CALIBRATORS)
def test_a_score_that_was_seen_gives_the_same_in_either_precision(name):
    rng = np.random.default_rng(0)
    for steps in 10, 20, 100, 7:
        p = rng.integers(0, steps + 1, 600) / steps
        y = rng.random(600) < p**1.5
        for dtype in np.float32, np.float64:
            fitted = CALIBRATORS[name]().fit(p.astype(dtype), y)
            assert fitted.transform(p.astype(np.float32)) == pytest.approx(
                fitted.transform(p), abs=1e-4
            )


@pytest.mark.parametrize(
    "make",
    [
        calibre.AutoCalibrator,
        calibre.PerClassCalibrator,
        lambda: calibre.PerClassCalibrator(calibre.VennAbersCalibrator()),
        lambda: calibre.AutoCalibrator(preserve="argmax"),
    ],
)
def test_votes_give_the_same_in_either_precision(make):
    rng = np.random.default_rng(0)
    for _ in range(10):
        P = rng.multinomial(10, rng.dirichlet(np.ones(4), 1500)) / 10
        y = drawn(rng, softmax(6 * np.round(P * 3) / 3, axis=1))
        for dtype in np.float32, np.float64:
            fitted = make().fit(P.astype(dtype), y)
            assert fitted.transform(P.astype(np.float32)) == pytest.approx(
                fitted.transform(P), abs=1e-4
            )


@pytest.mark.parametrize("categorical", [None, ["x"]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_feature_gives_the_same_in_either_precision(dtype, categorical):
    rng, values = np.random.default_rng(0), np.array([0.05, 0.1, 0.15, 0.2, 0.3])
    level, rates = rng.integers(0, 5, 4000), np.array([0.2, 0.8, 0.2, 0.8, 0.2])
    fitted = calibre.SegmentCalibrator(categorical=categorical).fit(
        np.full(4000, 0.5),
        rng.random(4000) < rates[level],
        features={"x": values[level].astype(dtype)},
    )
    single, double = (
        fitted.transform(np.full(5, 0.5), features={"x": x})
        for x in (values.astype(np.float32), values)
    )
    assert single == pytest.approx(double)
    assert double == pytest.approx(rates, abs=0.05)


def users(rng, count, rows):
    z, noise = rng.normal(-1, 1, count), rng.normal(size=(count, 5))
    y = np.repeat(rng.random(count) < expit(z), rows)
    features = np.c_[np.repeat(noise, rows, axis=0), rng.normal(size=count * rows)]
    return y, expit(np.repeat(z, rows) + rng.normal(0, 0.05, count * rows)), features


@pytest.mark.parametrize("seed", range(4))
def test_adjacent_rows_of_one_user_do_not_fool_the_folds(seed):
    rng = np.random.default_rng(seed)
    (y, p, features), (_, new, new_features) = (
        users(rng, 500, int(rng.integers(3, 20))),
        users(rng, 5000, 1),
    )
    fitted = calibre.SegmentCalibrator().fit(p, y, features=features)
    assert entropy(new, fitted.transform(new, features=new_features)) < 1.015 * entropy(new, new)
    assert fitted.gain_ < 0.005


def test_a_few_users_at_a_time_do_not_fool_the_folds():
    rng = np.random.default_rng(0)
    y, p, features = users(rng, 400, 20)
    order = np.argsort(np.arange(8000) // 20 + rng.uniform(0, 5, 8000))
    assert (
        calibre.SegmentCalibrator().fit(p[order], y[order], features=features[order]).gain_ < 0.01
    )


def test_adjacent_near_copies_do_not_fool_the_folds():
    rng, excess = np.random.default_rng(0), []
    for _ in range(5):
        z, new = rng.normal(0, 2, (200, 10)), softmax(rng.normal(0, 2, (5000, 10)), axis=1)
        y = np.repeat(drawn(rng, softmax(z, axis=1)), 10)
        P = softmax(np.repeat(z, 10, axis=0) + rng.normal(0, 0.02, (2000, 10)), axis=1)
        excess.append(
            entropy(new, calibre.AutoCalibrator().fit(P, y).transform(new)) / entropy(new, new)
        )
    assert np.mean(excess) < 1.03


@pytest.mark.parametrize("seed", range(4))
def test_passing_days_do_not_fool_the_fit(seed):
    rng, day = np.random.default_rng(seed), np.repeat(np.arange(120), 1000)
    z, weather = rng.normal(-1, 1, len(day)), rng.normal(size=120)[day]
    y = rng.random(len(day)) < expit(z + rng.normal(0, 0.7, 120)[day])
    columns = {"day": day, "other": rng.normal(size=len(day))} | (
        {"weather": weather} if seed % 2 else {}
    )
    past, future = (
        {name: one[rows] for name, one in columns.items()} for rows in (day < 60, day >= 60)
    )
    (p, new), (y, later) = np.split(expit(z), 2), np.split(y, 2)
    fitted, auto = (
        calibre.SegmentCalibrator().fit(p, y, features=past),
        calibre.AutoCalibrator().fit(p, y),
    )
    assert calibre.log_loss(
        later, fitted.transform(new, features=future)
    ) < 1.015 * calibre.log_loss(later, auto.transform(new))
    assert fitted.gain_ < 0.015


@pytest.mark.parametrize("key", ["y", "p", "shop", "region", "age", "y and shop"])
def test_rows_that_are_merely_sorted_lose_nothing(key):
    rng = np.random.default_rng(0)
    columns = {
        "shop": rng.integers(0, 200, 40_000),
        "region": rng.integers(0, 8, 40_000),
        "age": rng.uniform(18, 80, 40_000),
    }
    z = rng.normal(-1, 1, 40_000)
    truth = expit(
        0.7 * z
        + rng.normal(0, 0.6, 200)[columns["shop"]]
        + rng.normal(0, 0.4, 8)[columns["region"]]
        + 0.5 * np.sin(columns["age"] / 5)
    )
    y, p = rng.random(40_000) < truth, expit(z)

    def loss(rows):
        fitted = calibre.SegmentCalibrator(categorical=["shop", "region"])
        fitted.fit(p[rows], y[rows], features={name: one[rows] for name, one in columns.items()})
        return entropy(truth[15_000:], fitted.transform(p, features=columns)[15_000:])

    order = np.argsort(
        {"y": y, "p": p, "y and shop": 1000 * y + columns["shop"], **columns}[key][:15_000],
        kind="stable",
    )
    assert loss(order) < 1.003 * loss(np.arange(15_000))


def test_special_codes_are_found_and_corrected():
    rng = np.random.default_rng(0)
    x, y, p = rng.uniform(0, 100, 20_000), rng.random(20_000) < 0.2, np.full(20_000, 0.2)
    x[:400], y[:400] = np.repeat([-999, -1], 200), np.r_[np.arange(200) < 78, np.arange(200) < 2]
    order = rng.permutation(20_000)
    x, y = x[order], y[order]
    found = calibre.audit_segments(y, p, {"x": x}).segments
    assert sorted(np.unique(x[one.mask({"x": x})]).tolist() for one in found) == [[-999], [-1]]
    fitted = calibre.SegmentCalibrator().fit(p, y, features={"x": x})
    assert fitted.transform(p[:3], features={"x": [-999, -1, 1]}) == pytest.approx(
        [0.39, 0.01, 0.2], abs=0.06
    )


def test_a_sparse_column_does_as_well_as_with_its_zeros_missing():
    rng = np.random.default_rng(0)
    x, z = (
        100.0 * rng.integers(1, 60, 60_000) * (rng.random(60_000) < 0.08),
        rng.normal(-1, 1, 60_000),
    )
    truth = expit(z + 2.5 * np.sin(x / 250))
    y, p = rng.random(60_000) < truth, expit(z)

    def loss(column):
        fitted = calibre.SegmentCalibrator().fit(
            p[:10_000], y[:10_000], features={"x": column[:10_000]}
        )
        return entropy(truth, fitted.transform(p, features={"x": column}))

    assert loss(x) < min(1.003 * loss(np.where(x == 0, np.nan, x)), 0.98 * entropy(truth, p))


def test_classes_are_corrected_jointly():
    rng, excess = np.random.default_rng(0), []
    for _ in range(3):
        z, shop = rng.normal(0, 1.5, (30_000, 4)), rng.integers(0, 20, 30_000)
        truth, P = softmax(z + rng.normal(0, 0.6, (20, 4))[shop], axis=1), softmax(z, axis=1)
        fitted = calibre.SegmentCalibrator(categorical=["shop"])
        fitted.fit(P[:8000], drawn(rng, truth[:8000]), features={"shop": shop[:8000]})
        excess.append(
            entropy(truth, fitted.transform(P, features={"shop": shop})) / entropy(truth, truth)
        )
    assert np.mean(excess) < 1.01


def test_a_prior_moves_only_as_far_as_the_evidence():
    assert calibre.PriorShift(0.2).fit([0.05] * 19 + [0.6]).transform(0.6) == pytest.approx(
        0.6, abs=0.07
    )
    rng, even = np.random.default_rng(0), np.full(100, 0.01)

    def scores(shares, rows):
        y = rng.choice(100, rows, p=shares)
        return y, softmax(3.5 * (rng.normal(size=(rows, 100)) + 3.5 * np.eye(100)[y]), axis=1)

    for shares in even, rng.dirichlet(np.full(100, 0.5)):
        (y, P), fitted = (
            scores(shares, 10_000),
            calibre.PriorShift(even).fit(scores(shares, 1000)[1]),
        )
        raw, ours, best = (
            calibre.log_loss(y, Q)
            for Q in (
                P,
                fitted.transform(P),
                calibre.adjust_prior(P, from_prior=even, to_prior=shares),
            )
        )
        assert ours < raw - 0.75 * (raw - best) + 0.002


@pytest.mark.parametrize("rate", [0.0, 0.05, 0.4])
@pytest.mark.parametrize("gap", [1, 2, 4])
def test_an_estimated_prior_has_an_interval(rate, gap):
    rng, found = np.random.default_rng(0), []
    for _ in range(150):
        x = rng.normal(size=2000) + gap * (rng.random(2000) < rate)
        fitted = calibre.PriorShift(0.2).fit(expit(logit(0.2) + gap * (x - gap / 2)))
        found.append([*fitted.to_prior_interval_, fitted.to_prior_])
    lower, upper, estimate = np.transpose(found)
    assert np.mean((lower <= rate) & (rate <= upper)) > 0.91
    assert np.mean(upper - lower) < 4.5 * estimate.std() + 0.01


def test_a_change_of_case_mix_is_not_taken_for_a_shift():
    rng = np.random.default_rng(0)
    before, after = (expit(rng.normal(centre, 0.35, 200_000)) for centre in (-2.79, -2.92))
    with pytest.raises(ValueError, match="do not fit a shift"):
        calibre.PriorShift(before.mean()).fit(after)


def test_rare_scores_that_say_little_are_not_believed():
    rng, tops, excess = np.random.default_rng(0), [], []
    new = np.sort(rng.normal(-6, 3, 10_000))
    truth = expit(-1.9 + 0.15 * new)
    for z in rng.normal(-6, 3, (30, 300)):
        y = rng.random(300) < expit(-1.9 + 0.15 * z)
        q = calibre.AutoCalibrator().fit(expit(z), y).transform(expit(new))
        tops.append(q[-200:].mean())
        excess.append(entropy(truth, q) - entropy(truth, np.full(10_000, y.mean())))
    assert np.mean(tops) < 0.2
    assert np.mean(excess) < 0


def test_keeping_the_argmax_keeps_most_of_the_gain():
    rng, shares = np.random.default_rng(0), np.array([0.9, 0.06, 0.025, 0.01, 0.005])
    y = rng.choice(5, 20_000, p=shares)
    P = softmax(3 * (rng.normal(size=(20_000, 5)) + 3 * np.eye(5)[y]), axis=1)
    kept, free = (
        calibre.AutoCalibrator(preserve=one).fit(P[:3000], y[:3000]).transform(P)
        for one in ("argmax", None)
    )
    assert (kept.astype(np.float32).argmax(axis=1) == P.argmax(axis=1)).all()
    raw, ours, best = (calibre.log_loss(y, Q) for Q in (P, kept, free))
    assert raw - ours > 0.65 * (raw - best)


@pytest.mark.parametrize("make", [calibre.PlattCalibrator, calibre.BetaCalibrator])
def test_a_first_zero_among_rounded_scores_is_not_far_out(make):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.01, 0.99, 2000)
    y = rng.random(2000) < expit(0.3 * logit(p))
    zero, lowest = make().fit(p.round(2), y).transform([0, 0.01])
    assert 0.7 * lowest < zero < lowest
    assert make().fit(p, y).transform(0.0) > 1e-4
