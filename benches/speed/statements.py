"""The statements that more than one suite times: ours first, then the peers'."""

from __future__ import annotations

from speed.timing import Call


def fit(calibrator: str) -> Call:
    return Call(f"c.{calibrator}.fit(p, y)")


def transform(calibrator: str) -> Call:
    return Call("model.transform(p)", _fitted(f"c.{calibrator}"))


def metric(name: str, options: str = "") -> Call:
    return Call(f"c.{name}(y, p, {options})")


def _fitted(model: str) -> str:
    # The cost of applying a map hardly depends on the rows behind it, and slow fits add up.
    return f"model = {model}.fit(p[:1_000_000], y[:1_000_000])"


DECISION_SETUP = """
scores = {"fine": p, "coarse": p.round(1)}
policies = {name: c.DecisionPolicy(prediction=name, rule="rank") for name in scores}
plan = dict(task=c.DecisionTask(fraction=0.2), policies=policies, reference="coarse")
"""


def in_0_14(call: Call) -> Call:
    return call._replace(library="calibre 0.14")


def sklearn(module: str, name: str, statement: str, setup: str = "") -> Call:
    return Call(statement, f"from sklearn.{module} import {name}\n{setup}", "scikit-learn")


def probmetrics(name: str, *, apply: bool = False) -> Call:
    fitting = f"{name}().fit(p, y)"
    # The first fit compiles its kernels, and must not pass for a slow call.
    setup = f"from probmetrics.calibrators import {name}\n"
    setup += "p = p if p.ndim == 2 else np.column_stack([1 - p, p])\n"
    setup += f"model = {name}().fit(p[:20_000], y[:20_000])"
    return Call("model.predict_proba(p)" if apply else fitting, setup, "probmetrics")


def torchmetrics(name: str, options: str) -> Call:
    setup = f"""
import torch
from torchmetrics.functional.classification import {name}
p, y = torch.from_numpy(p), torch.from_numpy(y)
"""
    return Call(f"{name}(p, y, {options})", setup, "torchmetrics")


def _fit_and_apply(library: str, imports: str, model: str, method: str) -> tuple[Call, Call]:
    return (
        Call(f"{model}.fit(p, y)", imports, library),
        Call(f"model.{method}(p)", f"{imports}\n{_fitted(model)}", library),
    )


ISOTONIC_FIT, ISOTONIC_TRANSFORM = _fit_and_apply(
    "scikit-learn",
    "from sklearn.isotonic import IsotonicRegression",
    "IsotonicRegression(out_of_bounds='clip')",
    "predict",
)
# The bare calibrators of CalibratedClassifierCV, which spares the peer that class's overhead.
PLATT_FIT, PLATT_TRANSFORM = _fit_and_apply(
    "scikit-learn",
    "from sklearn.calibration import _SigmoidCalibration",
    "_SigmoidCalibration()",
    "predict",
)
TEMPERATURE_FIT = sklearn(
    "calibration",
    "_TemperatureScaling",
    "_TemperatureScaling().fit(logits, y)",
    "logits = np.log(p)",
)
BETA_FIT, BETA_TRANSFORM = _fit_and_apply(
    "betacal", "from betacal import BetaCalibration", "BetaCalibration()", "predict"
)
PER_CLASS_FIT = sklearn(
    "isotonic",
    "IsotonicRegression",
    "[IsotonicRegression(out_of_bounds='clip').fit(p[:, k], y == k) for k in range(p.shape[1])]",
)
ECE = torchmetrics("binary_calibration_error", "n_bins=10")
SMOOTH_ECE = Call("relplot.smECE(p, y)", "import relplot", "relplot")
CORP = Call(
    "decompose(y, p, scoring_function=SquaredError())",
    "from model_diagnostics.scoring import SquaredError, decompose",
    "model-diagnostics",
)
CLASSWISE_CORP = CORP._replace(
    statement="[decompose((y == k) * 1.0, p[:, k], scoring_function=SquaredError())"
    " for k in range(p.shape[1])]"
)
BINCOUNT_ECE = Call(
    "np.abs(np.bincount(np.minimum((p * 10).astype(np.intp), 9), y - p)).sum() / len(p)",
    library="NumPy",
)
BOOTSTRAP = Call(
    "bootstrap(((y - p) ** 2,), np.mean, n_resamples=1000, rng=0)",
    "from scipy.stats import bootstrap",
    "SciPy",
)
ORDERED_ISOTONIC = Call(
    "isotonic_regression(y)", "from scipy.optimize import isotonic_regression", "SciPy"
)
VENN_ABERS_SETUP = "from venn_abers import VennAbers\np = np.column_stack([1 - p, p])"
