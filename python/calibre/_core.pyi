"""The Rust extension. It is private: its arguments must already be of the right kind."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import (
    Any,
    Generic,
    Literal,
    Self,
    TypeAlias,
    TypedDict,
    TypeVar,
    final,
    type_check_only,
)

import numpy as np
from numpy.typing import NDArray

from calibre._data import Array, Data, Floats, RowInfo, Scale, Scores, Weights
from calibre._data.features import Features
from calibre._data.weights import Kind
from calibre.metrics.corp import Decomposition
from calibre.metrics.ranks import PlateauDiagnostics

#: Options, as the Rust type of that name reads them.
_Dict: TypeAlias = dict[str, Any]
_Named: TypeAlias = tuple[Array, str]
_Names: TypeAlias = list[Any] | None
_Progress: TypeAlias = Callable[[int, int], None] | None

_T = TypeVar("_T")
_Verdict: TypeAlias = Literal["miscalibrated", "calibrated", "undecided"]

# Results. Each is the Rust struct of the like name, and exists here only for the type checker.
@type_check_only
class Estimate(TypedDict):
    value: float
    lower: float
    upper: float

@type_check_only
class Estimates(TypedDict):
    slice: Floats
    value: Floats
    lower: Floats
    upper: Floats
    difference: Floats
    difference_lower: Floats
    difference_upper: Floats
    p_value: Floats

@type_check_only
class Schema(TypedDict):
    input: Scale
    classes: _Names
    columns: _Names

@type_check_only
class Origin(TypedDict):
    calibrator: str | None
    params: _Dict

@type_check_only
class Trial(TypedDict):
    method: str
    log_loss: float
    weight: float

@type_check_only
class ClassChanges(TypedDict):
    share: float
    accuracy_before: float
    accuracy_after: float

@type_check_only
class Details(TypedDict, total=False):
    alpha: float
    candidates: list[Trial]
    class_changes: ClassChanges
    diagnostics: PlateauDiagnostics
    gain: float
    lam: float
    min_increment: float
    n_knots: int
    to_prior: list[float]

@type_check_only
class Knots(TypedDict):
    x: list[float]
    y: list[float]

@type_check_only
class StepFunction(TypedDict):
    edges: list[float]
    values: list[float]

@type_check_only
class Basis(TypedDict):
    knots: list[float]
    degree: int

@type_check_only
class Spline(TypedDict):
    basis: Basis
    intercept: float
    increments: list[float]

@type_check_only
class Parameters(TypedDict):
    kind: Literal["binary", "steps", "labels"]
    is_bounded: bool
    out_of_bounds: str
    floor: float
    temperature: float | None
    intercept: float | None
    slopes: list[float] | None
    weights: list[float] | None
    biases: list[float] | None
    curve: Knots | None
    step_function: StepFunction | None
    spline: Spline | None

@type_check_only
class Operation(TypedDict):
    op: str
    of: Any

@type_check_only
class Program(TypedDict):
    operations: list[Operation]
    outputs: list[int]
    guards: list[tuple[int, float, float]]
    extent: list[float] | None

@type_check_only
class Rows(TypedDict):
    scores: Floats
    targets: Floats
    weights: Floats

@type_check_only
class Frame(TypedDict):
    model: Model
    rows: dict[int, Rows]

@type_check_only
class SummaryRows(TypedDict):
    rows: Rows
    weight_kind: Kind
    epsilon: float

@type_check_only
class Drift(TypedDict):
    is_slope: bool
    size: float
    since: float
    period: Any
    key: Any
    column: int | None
    observed: float
    expected: float

@type_check_only
class ShiftPoint(TypedDict):
    time: float
    period: Any
    shift: float
    error: float

@type_check_only
class Status(TypedDict):
    tolerance: float
    alarm_period: Any
    swings_both_ways: bool
    certain_misses: list[float]
    alpha: float
    cases: float
    e_value: float
    alarm_at: float | None
    drift: Drift | None

@type_check_only
class Bins(TypedDict):
    bin_counts: NDArray[np.int64]
    bin_weights: Floats
    bin_score_minimums: Floats
    bin_score_maximums: Floats
    bin_prediction_means: Floats
    bin_event_rates: Floats

@type_check_only
class BinIntervals(TypedDict):
    cases: Floats
    lower: Floats
    upper: Floats

@type_check_only
class Sweep(TypedDict):
    error: float
    n_bins: int

@type_check_only
class Smoothed(TypedDict):
    error: float
    bandwidth: float

@type_check_only
class Recalibrated(TypedDict):
    outcomes: Floats
    forecasts: Floats
    recalibrated: Floats
    weights: Floats
    base_rate: float

@type_check_only
class Diagram(TypedDict):
    prediction_values: Floats
    event_probabilities: Floats
    prediction_weights: Floats

@type_check_only
class Edges(TypedDict):
    prediction_values: Floats
    lower: Floats
    upper: Floats

@type_check_only
class Plateau(TypedDict):
    rows: int
    value: float
    low: float
    high: float

@type_check_only
class TestResult(TypedDict):
    statistic: float
    p_value: float

@type_check_only
class Coefficients(TypedDict):
    slope: float
    slope_se: float
    intercept: float
    intercept_se: float

@type_check_only
class Interval(TypedDict):
    estimate: float
    lower: float
    upper: float
    method: str
    bias: float
    is_biased: bool

@type_check_only
class Curve(TypedDict):
    predictions: list[float]
    event_rates: list[float]
    lower: list[float]
    upper: list[float]
    ici: float
    e50: float
    e90: float
    emax: float

@type_check_only
class Validation(TypedDict):
    n: float
    observed: float
    expected: float
    observed_expected: Estimate
    intercept: Estimate
    slope: Estimate
    p_value: float

@type_check_only
class Sampling(TypedDict):
    is_weighted: bool
    strata_fix_outcomes: bool
    censoring: list[int] | None
    events_seen: float
    clusters: int | None
    strata: int | None

@type_check_only
class Pooled(TypedDict):
    estimate: Estimate
    tau: float
    prediction_lower: float
    prediction_upper: float
    sites: int

@type_check_only
class ClassTest(TypedDict):
    number: int
    observed: float
    expected: float
    p_value: float

@type_check_only
class Report(TypedDict):
    ece: float
    is_uneven: bool
    gain: float
    sampling: Sampling
    validation: Validation
    verdict: _Verdict
    faults: list[str]
    auc: Estimate
    log_loss: float
    curve: Curve
    base_rate: float
    mean_prediction: float
    decomposition: Decomposition
    smooth: Smoothed
    debiased: float
    plugin: float
    sweep: Sweep
    distinct: int

@type_check_only
class Profile(TypedDict):
    miscalibration: list[float]
    spread: float
    recommendation: Literal["none", "temperature", "per-class"]
    held_out_brier: list[float] | None
    size: float

@type_check_only
class ClassReport(TypedDict):
    tests: list[ClassTest]
    gain: float
    p_value: float
    verdict: _Verdict
    log_loss: float
    top_label: Report
    classes: list[Decomposition]
    classwise_error: float
    profile: Profile

@type_check_only
class Reported(TypedDict, Generic[_T]):
    figures: _T
    outline: Diagram

@type_check_only
class NetBenefit(TypedDict):
    model: Estimate
    treat_all: Estimate

@type_check_only
class Policy(TypedDict):
    rule: str
    predictions: _Named | None
    tie_breaker: _Named | None

@type_check_only
class PolicyValue(TypedDict):
    value: float
    action_rate: float
    interval: tuple[float, float] | None

@type_check_only
class Condition(TypedDict):
    feature: str | None
    requirement: _Dict

@type_check_only
class Segment(TypedDict):
    conditions: list[Condition]
    n: float
    observed: float
    expected: float
    observed_expected: Estimate
    p_value: float

@type_check_only
class Audit(TypedDict):
    p_value: float
    segments: list[Segment]

@type_check_only
class DescribedChange(TypedDict):
    condition: Condition
    change: dict[Literal["class", "share", "shift"], Any]

@type_check_only
class SegmentDescription(TypedDict):
    names: list[str]
    categories: list[str]
    changes: list[DescribedChange]

VERSION: str
MOST_BINS: int
MOST_CLASSES: int
MOST_FEATURES: int
MOST_THRESHOLDS: int

@final
class Model:
    @staticmethod
    def fit(method: _Dict, data: Data, progress: _Progress) -> Model: ...
    @staticmethod
    def frame(options: _Dict, data: Data) -> Frame: ...
    @staticmethod
    def from_json(text: str) -> Model: ...
    @staticmethod
    def check(method: _Dict) -> None: ...
    @staticmethod
    def prior_shift(
        from_prior: Sequence[float], to_prior: Sequence[float], columns: int
    ) -> Model: ...
    def lower(self, columns: int, form: str) -> Program: ...
    def described(
        self, origin: _Dict, classes: _Names, columns: _Names, details: _Dict
    ) -> Model: ...
    def to_json(self) -> str: ...
    def save(self, path: str | PathLike[str]) -> None: ...
    def transform_one(self, score: float) -> float: ...
    def transform(self, table: Array, epsilon: float | None = None) -> Floats: ...
    def transform_interval(self, table: Array) -> list[Floats]: ...
    def class_inputs(self, table: Array) -> Floats: ...
    def transform_around(self, table: Array, outputs: Sequence[tuple[int, Array]]) -> Floats: ...
    @property
    def warnings(self) -> dict[str, bool]: ...
    @property
    def n_columns(self) -> int: ...
    @property
    def event_first(self) -> bool: ...
    @property
    def reads_flat_input_as_a_row(self) -> bool: ...
    @property
    def schema(self) -> Schema: ...
    @property
    def origin(self) -> Origin: ...
    @property
    def parameters(self) -> Parameters: ...
    @property
    def details(self) -> Details: ...

@final
class Summary:
    def __new__(cls, text: str | None = None) -> Self: ...
    def __getnewargs__(self) -> tuple[str]: ...
    @staticmethod
    def of(
        data: Data, top_label: bool, sets: Array | None, keys: Sequence[str], codes: Array | None
    ) -> Summary: ...
    def keys(self) -> list[str]: ...
    def keyed(self) -> list[Summary]: ...
    @property
    def seen(self) -> list[float] | None: ...
    @property
    def has_groups(self) -> bool: ...
    def sets(self) -> list[Summary]: ...
    def to_saved(self, params: Any) -> str: ...
    @staticmethod
    def from_saved(text: str) -> tuple[Summary, Any]: ...
    @property
    def mean_losses(self) -> list[float] | None: ...
    def absorb(self, other: Summary) -> None: ...
    def rows(self, column: int | None) -> SummaryRows: ...
    @property
    def n_classes(self) -> int: ...
    @property
    def total_weight(self) -> float: ...

@final
class Monitor:
    def __new__(cls, alpha: float, tolerance: float) -> Self: ...
    def updated(
        self, data: Data, period: Any, keys: Sequence[Any], codes: Array | None
    ) -> Monitor: ...
    def shifts(self) -> list[ShiftPoint]: ...
    def status(self) -> Status: ...
    def history(self) -> list[list[float]]: ...
    def to_saved(self, params: Any) -> str: ...
    @staticmethod
    def from_saved(text: str) -> tuple[Monitor, Any]: ...

def decayed_weights(times: Floats, weights: Floats | None, half_life: float) -> Floats: ...

@final
class Censoring:
    def __new__(
        cls, follow_up: Any, risks: Sequence[Array], groups: Array | None, info: Any
    ) -> Self: ...
    def outcomes(self) -> Array: ...
    def weights(self) -> Floats: ...

def check_follow_up(follow_up: Any) -> None: ...

@type_check_only
class RiskCoverage(TypedDict):
    confidences: Floats
    coverage: Floats
    risk: Floats
    aurc: float
    n_cases: float | None

def risk_coverage(data: Data) -> RiskCoverage: ...
def safe_threshold(
    curve: Sequence[Floats], cases: float | None, max_risk: float, confidence: float
) -> float: ...
def read(path: str | PathLike[str]) -> str: ...
def format_of(text: str) -> str | None: ...
def set_num_threads(count: int) -> None: ...
def num_threads() -> int: ...
def simd_name() -> str: ...
def write(path: str | PathLike[str], text: str) -> None: ...

# Measures
def metric(data: Data, metric: _Dict, by: str | _Dict) -> float: ...
def mean_score(data: Data, score: Any) -> float: ...
def bin_table(data: Data, binning: _Dict) -> Bins: ...
def sweep_error(data: Data, norm: float) -> Sweep: ...
def smooth_error(data: Data, bandwidth: float | None) -> Smoothed: ...
def decompositions(data: Data, score: Any, by: str) -> list[Decomposition]: ...
def recalibrated(data: Data, by: str) -> list[Recalibrated]: ...
def decompose_losses(losses: Sequence[Array], weights: Floats) -> Decomposition: ...
def reliabilities(data: Data, by: str) -> list[Diagram]: ...
def top_label(data: Data, k: int) -> tuple[NDArray[np.bool_], Floats]: ...

# Order and resolution
def rank_inversion_rate(before: Array, after: Array) -> float: ...
def count_distinct(values: _Named) -> int: ...
def tie_preservation(before: _Named, after: _Named) -> float: ...
def spearman(values: _Named, others: Sequence[_Named]) -> list[float]: ...
def plateaus(values: _Named, min_width: int) -> list[tuple[int, int, float]]: ...
def plateaus_by_score(scores: _Named, outputs: _Named) -> list[Plateau]: ...

# Inference
def estimate(
    models: Sequence[Data],
    statistics: Sequence[_Dict],
    groups: Array | None,
    by_class: bool,
    reference: int | None,
    level: float,
) -> Estimates: ...
def calibration_test(data: Data, test: str, n_bins: int) -> TestResult: ...
def calibration_slope(data: Data) -> Coefficients: ...
def confidence_band(data: Data, resampling: _Dict, progress: _Progress) -> Edges: ...
def consistency_band(
    forecasts: Scores, weights: Weights | None, resampling: _Dict, progress: _Progress
) -> Edges: ...
def bootstrap(
    data: Data, metric: _Dict, method: str, resampling: _Dict, progress: _Progress
) -> Interval: ...
def bootstrap_with(
    data: Data, metric: Callable[[Array], float], method: str, resampling: _Dict
) -> Interval: ...
def bin_intervals(data: Data, binning: _Dict, level: float) -> BinIntervals: ...
def smooth_reliability(data: Data, smoothing: _Dict) -> Curve: ...

# Advice
def report(data: Data, standards: _Dict) -> Reported[Report]: ...
def class_report(data: Data, standards: _Dict) -> Reported[ClassReport]: ...
def calibration_table(data: Data, groups: Array | None, level: float) -> dict[str, Floats]: ...
def decision_curve(data: Data, thresholds: Sequence[float], level: float) -> list[NetBenefit]: ...
def pool(values: Sequence[float], errors: Sequence[float], scale: str, level: float) -> Pooled: ...
def class_test(data: Data, number: int, count: int) -> ClassTest: ...
def profile(data: Data) -> Profile: ...
def compare_policies(
    outcomes: Array,
    info: RowInfo,
    task: _Dict,
    policies: Sequence[Policy],
    reference: int,
    resampling: _Dict | None,
    progress: _Progress,
) -> list[PolicyValue]: ...

# One value a row
def isotonic_regression(
    targets: Array, scores: Scores | None, weights: Weights | None, increasing: bool
) -> Floats: ...
def adjust_prior(p: Scores, from_prior: Sequence[float], to_prior: Sequence[float]) -> Floats: ...
def adjust_mean(p: Scores, weights: Weights | None, mean: float) -> Floats: ...
def interpolate(x: Floats, y: Floats, at: Array) -> Floats: ...
def spline_design(knots: Sequence[float], degree: int, scores: Array) -> Floats: ...
def number_keys(data: Array, width: int) -> tuple[Array, Array]: ...
def from_one_hot(values: Array, classes: int, name: str) -> NDArray[np.int32]: ...
def require_labels_from_zero(data: Data) -> None: ...
def weight_kind(weights: Weights, name: str) -> Kind: ...
def assign_folds(
    strata: Array, groups: Array | None, count: int, seed: int
) -> NDArray[np.uint32]: ...
def thin_folds(folds: Array, strata: Array, most: int, seed: int) -> NDArray[np.uintp]: ...
def check(data: Data, real_targets: bool) -> None: ...
def checked_rows(data: Data, real_targets: bool) -> Rows: ...
def checked_scores(scores: Scores, as_pairs: bool = False) -> Floats: ...
def squared_error(data: Data) -> float: ...

# Segments
def transform_segments(model: Model, table: Array, features: Features) -> Floats: ...
def transform_case(model: Model, scores: Sequence[float], values: list[Any]) -> list[float]: ...
def describe_segments(model: Model) -> SegmentDescription: ...
def audit_segments(data: Data, column: int | None, alpha: float) -> Audit: ...
def audited_scores(data: Data, column: int | None) -> Floats: ...
def condition_mask(condition: Condition, features: Features) -> NDArray[np.bool_]: ...
def fingerprint(features: Features, rows: int) -> int: ...
