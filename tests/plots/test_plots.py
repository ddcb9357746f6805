import inspect
import io
import subprocess
import sys
from pathlib import Path

import calibre
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from calibre import plots
from matplotlib.axes import Axes
from matplotlib.figure import Figure

REPOSITORY = Path(__file__).parents[2]
DATA = REPOSITORY.parent / "shared" / "data"

rng = np.random.default_rng(0)
p = rng.random(400)
y = rng.random(400) < p**2
P = rng.dirichlet(np.ones(3), 400)
labels = rng.integers(0, 3, 400)
diagram = calibre.corp_reliability(y, p)
parts = calibre.score_decomposition(y, p)
isotonic = calibre.IsotonicCalibrator().fit(p, y)
profile = calibre.miscalibration_profile(labels, P)

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")
    yield
    plt.close("all")


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def curve_of(ax):
    return ax.lines[-1].get_xydata().T


def written_text(figure):
    """The figure as SVG, where plain text stays one string and mathematics does not."""
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue()


SIGNATURES_OF_PYPI_CALIBRE = {
    "plot_calibrator_comparison": "(calibrators, input_scores, *, ax=None, reference=None, "
    "n_grid=500, diagonal=True, annotate_distinct=True)",
    "plot_classwise_reliability": "(diagrams, *, axes=None, class_names=None, n_cols=3, "
    "density='none', figsize=None)",
    "plot_ece_bin_sensitivity": "(y_true, y_pred, *, ax=None, n_bins=None, norm=2, "
    "estimators=('plugin', 'debiased', 'sweep'), reference=None, log_x=False, from_logits=False)",
    "plot_mcb_dsc_plane": "(decompositions, *, ax=None, contours=True, n_contours=6, "
    "annotate=True)",
    "plot_miscalibration_profile": "(profile, *, ax=None, class_names=None, highlight_worst=3, "
    "show_interpretation=True, interpretation_width=72)",
    "plot_reliability_diagram": "(diagram, *, ax=None, bands=None, density='hist', "
    "density_bins=30, style='line', diagonal=True, color=None, label=None)",
    "plot_resolution_frontier": "(results, *, ax=None, error_bars=None, "
    "score_label='held-out Brier score', highlight=())",
    "plot_resolution_loss": "(calibrated_predictions, *, input_scores=None, ax=None, "
    "annotate_counts=True, precision=6, sort=True)",
    "plot_score_decomposition": "(decompositions, *, axes=None, score_label='Brier score', "
    "figsize=None)",
}


@pytest.mark.parametrize(("name", "expected"), SIGNATURES_OF_PYPI_CALIBRE.items())
def test_signatures_match_pypi_calibre(name, expected):
    parameters = inspect.signature(getattr(plots, name)).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    assert str(inspect.Signature(bare)) == expected


ON_ONE_AXES = {
    "reliability": lambda name, **kw: diagram.plot(label=name, **kw),
    "curve": lambda name, **kw: plots.plot_calibration_curve(y, {name: p, "b": p**2}, **kw),
    "comparison": lambda name, **kw: plots.plot_calibrator_comparison(
        {name: isotonic}, p, reference=diagram, **kw
    ),
    "plane": lambda name, **kw: plots.plot_mcb_dsc_plane({name: parts}, **kw),
    "profile": lambda name, **kw: plots.plot_miscalibration_profile(
        profile, class_names=[name, "b", "c"], **kw
    ),
    "loss": lambda name, **kw: plots.plot_resolution_loss({name: p}, **kw),
    "frontier": lambda name, **kw: plots.plot_resolution_frontier(
        {name: (9, 0.2)}, error_bars={name: (0.1, 0.3)}, highlight=[name], **kw
    ),
}
ON_PANELS = {
    "decomposition": lambda name, **kw: plots.plot_score_decomposition({name: parts}, **kw),
    "classwise": lambda name, **kw: plots.plot_classwise_reliability(
        [diagram] * 3, class_names=[name, "b", "c"], **kw
    ),
}


@pytest.mark.parametrize("kind", [*ON_ONE_AXES, *ON_PANELS])
def test_names_stay_text_and_no_style_leaks(kind):
    name, settings = r"_from $5 to $\oops", dict(matplotlib.rcParams)
    result = (ON_ONE_AXES | ON_PANELS)[kind](name)
    assert isinstance(result, Figure if kind in ON_PANELS else Axes)
    assert f">{name}" in written_text(result.figure)
    assert dict(matplotlib.rcParams) == settings


@pytest.mark.parametrize("kind", ON_ONE_AXES)
def test_given_axes_are_used_without_pyplot(kind):
    ax = Figure().add_subplot()
    assert ON_ONE_AXES[kind]("a", ax=ax) is ax
    assert ax.has_data()
    assert plt.get_fignums() == []


@pytest.mark.parametrize("kind", ON_PANELS)
def test_given_panels_are_used(kind):
    figure = Figure()
    axes = figure.subfigures(1, 2)[0].subplots(3, 1, squeeze=False)
    assert ON_PANELS[kind]("a", axes=axes) is figure
    assert all(ax.has_data() for ax in axes.flat)


def test_a_legend_made_later_keeps_a_name_with_an_underscore():
    assert diagram.plot(label="_mine").legend().get_texts()[0].get_text().endswith("_mine")


def test_the_curve_is_the_diagram_and_the_histogram_counts_weights():
    weights = np.arange(400) % 3
    weighted = calibre.corp_reliability(y, p, sample_weight=weights)
    ax = weighted.plot(density_bins=8)
    assert np.array_equal(curve_of(ax), [weighted.prediction_values, weighted.event_probabilities])
    counts = ax.figure.axes[1].patches[0].get_data().values
    assert np.array_equal(counts, np.histogram(p, 8, (0, 1), weights=weights)[0])


def test_models_on_one_axes_share_a_histogram_panel_and_differ_in_colour():
    ax = diagram.plot(label="a")
    calibre.calibration_report(y, p**2).plot(ax=ax, label="b", style="step")
    assert len(ax.figure.axes) == 2
    assert plt.gca() is ax
    assert legend_of(ax) == ["a", "b", "Smooth curve", "95% confidence band"]
    assert len({line.get_color() for line in ax.lines}) == 3


def test_axes_outside_a_grid_get_a_histogram():
    ax = Figure().add_axes((0.2, 0.3, 0.6, 0.6))
    assert diagram.plot(ax=ax).child_axes[0].has_data()


def test_bands_nest():
    bands = [calibre.consistency_bands(p, level=level, n_resamples=50) for level in (0.5, 0.9)]
    assert len(diagram.plot(bands=bands, density="rug").collections) == 2


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_a_large_diagram_is_thinned_to_within_a_pixel(scale):
    generator = np.random.default_rng(1)
    scores = generator.random(500_000) ** 4
    large = calibre.corp_reliability(generator.random(len(scores)) < scores, scores)
    values, rates = large.prediction_values, large.event_probabilities
    band = {"prediction_values": values, "lower": rates / 2, "upper": rates}
    ax = large.plot(ax=plots.probability_axes(scale), bands=band)
    drawn_values, drawn_rates = curve_of(ax)
    assert len(drawn_values) < 12_000
    assert len(ax.collections[0].get_paths()[0]) < 25_000
    assert ax.figure.axes[1].patches[0].get_data().values.sum() == len(scores)

    rises = values[1:][np.diff(rates) > 0]
    drawn_rises = drawn_values[np.searchsorted(drawn_rates, rates[1:][np.diff(rates) > 0])]
    pixels = [ax.transData.transform(np.c_[at, at])[:, 0] for at in (rises, drawn_rises)]
    assert np.abs(pixels[0] - pixels[1]).max() < 1


@pytest.mark.parametrize("scale", ["linear", "log", "logit"])
@pytest.mark.parametrize(
    ("outcomes", "scores"),
    [([0, 0], [0.0, 0.0]), ([1], [1.0]), ([0, 1], [0.0, 1.0]), ([0, 0, 0], [1e-300, 1e-200, 1e-9])],
)
def test_extreme_forecasts_draw_on_every_scale(scale, outcomes, scores):
    axes = Figure().subplots(1, 3, subplot_kw={"xscale": scale})
    band = calibre.confidence_bands(outcomes, scores, n_resamples=20)
    calibre.corp_reliability(outcomes, scores).plot(ax=axes[0], bands=band)
    calibre.corp_reliability(outcomes, scores).plot(ax=axes[0], density="rug")
    plots.plot_calibration_curve(outcomes, scores, ax=axes[1])
    plots.plot_calibration_curve(outcomes, scores, ax=axes[1], label="overlaid")
    plots.plot_calibrator_comparison({"a": isotonic}, scores, ax=axes[2])
    axes[0].figure.draw_without_rendering()
    for ax in axes:
        assert ax.get_yscale() == scale
        assert ax.get_xlim()[0] < ax.get_xlim()[1]


def test_a_log_scale_frames_rare_events():
    scores = np.geomspace(1e-4, 1e-2, 10_000)
    outcomes = np.arange(10_000) % 500 == 250
    ax = calibre.corp_reliability(outcomes, scores).plot(ax=plots.probability_axes("log"))
    assert ax.get_xlim() == ax.get_ylim() == pytest.approx((5e-5, 2e-2))


def test_the_binned_diagram_shows_rates_gaps_exact_intervals_and_errors():
    ax = plots.plot_calibration_curve([0] * 10 + [1, 0], [0.3] * 10 + [1.0] * 2, label="m")
    assert curve_of(ax) == pytest.approx(np.array([[0.3, 1.0], [0.0, 0.5]]))
    assert legend_of(ax) == ["m: ECE 0.33, MCE 0.50", "Gap", "95% interval"]
    assert [text.get_text() for text in ax.texts] == ["n=10", "n=2"]
    bars = np.array([bar.get_bbox().extents for bar in ax.patches])
    assert bars == pytest.approx(np.array([[0.3, 0, 0.4, 0.3], [0.9, 0.5, 1, 1]]))
    assert ax.collections[0].get_segments()[0][:, 1] == pytest.approx([0, 1 - 0.025**0.1])


def test_a_bin_without_events_is_pinned_to_the_edge_of_a_log_scale():
    ax = plots.probability_axes("log")
    plots.plot_calibration_curve([0, 0, 1, 0], [0.05, 0.05, 0.5, 0.5], ax=ax)
    assert [list(line.get_xdata()) for line in ax.lines if line.get_marker() == "v"] == [[0.05]]


def test_fractional_weights_get_the_intervals_of_their_rows():
    plain, weighted = (
        plots.plot_calibration_curve(y, p, sample_weight=w) for w in (None, np.full(400, 0.5))
    )
    assert np.array(weighted.collections[0].get_segments()) == pytest.approx(
        np.array(plain.collections[0].get_segments()), abs=0.01
    )
    assert not plots.plot_calibration_curve(y, p, level=None).collections


def test_bin_sensitivity_shows_the_librarys_errors():
    ax = plots.plot_ece_bin_sensitivity(y, p, n_bins=[3, 9], norm=1, reference=0, log_x=True)
    plugin, debiased, sweep, truth = (line.get_ydata()[-1] for line in ax.lines)
    assert plugin == calibre.plugin_calibration_error(y, p, n_bins=9, norm=1)
    assert debiased == calibre.debiased_calibration_error(y, p, n_bins=9)
    assert sweep == calibre.sweep_calibration_error(y, p, norm=1)
    assert truth == 0


def test_comparison_spans_margins_and_counts_outputs():
    margins = 8 * p - 4
    fitted = calibre.IsotonicCalibrator().fit(margins, y)
    ax = plots.plot_calibrator_comparison({"a": fitted}, margins)
    assert curve_of(ax)[0][[0, -1]].tolist() == [margins.min(), margins.max()]
    assert legend_of(ax) == [f"a ({len(set(fitted.transform(margins)))} distinct)"]


def test_one_decomposition_needs_no_name():
    widths = [ax.patches[0].get_width() for ax in plots.plot_score_decomposition(parts).axes]
    assert widths == [parts["miscalibration"], parts["discrimination"], parts["mean_score"]]


def test_each_contour_is_labelled_with_its_score():
    ax = plots.plot_mcb_dsc_plane({"a": parts}, n_contours=4)
    assert len(ax.lines) == 4
    for line, text in zip(ax.lines, ax.texts, strict=False):
        dsc, mcb = line.get_xydata()[0]
        assert float(text.get_text()) == pytest.approx(mcb - dsc + parts["uncertainty"], abs=1e-3)


def test_resolution_marks_each_new_value():
    outputs = {"coarse": [0.9, 0.1, 0.1 + 1e-9], "fine": [0.3, 0.1, 0.2]}
    ax = plots.plot_resolution_loss(outputs, input_scores=[7, 2, 5])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["fine", "coarse"]
    assert [mark[0, 0] for mark in ax.collections[1].get_segments()] == [2, 7]
    assert [text.get_text() for text in ax.texts] == ["3 distinct", "2 distinct"]


def test_a_profile_of_many_classes_names_the_worst():
    values = np.arange(100) % 37 / 1000
    many = {**profile, "classwise_miscalibration": values, "worst_classes": [36, 73, 35]}
    names = [f"c{index}" for index in range(100)]
    ax = plots.plot_miscalibration_profile(many, class_names=names, show_interpretation=False)
    assert [text.get_text() for text in ax.texts] == ["c36", "c73", "c35"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: diagram.plot(density="kde"), "density"),
        (lambda: diagram.plot(style="dots"), "style"),
        (lambda: diagram.plot(density_bins=0), "density_bins"),
        (lambda: diagram.plot(bands={"lower": [0]}), "prediction_values"),
        (lambda: plots.plot_calibration_curve(y, {}), "empty"),
        (lambda: plots.plot_calibration_curve(y, p, level=95), "level"),
        (lambda: plots.plot_calibrator_comparison({}, p), "empty"),
        (lambda: plots.plot_calibrator_comparison({"a": isotonic}, []), "empty"),
        (lambda: plots.plot_calibrator_comparison({"a": calibre.PlattCalibrator()}, p), "'a'"),
        (lambda: plots.plot_classwise_reliability([]), "empty"),
        (lambda: plots.plot_classwise_reliability([diagram], class_names=[]), "class_names"),
        (lambda: plots.plot_ece_bin_sensitivity(y, p, estimators=["ece"]), "estimators"),
        (lambda: plots.plot_ece_bin_sensitivity(y, p, n_bins=[0]), "n_bins"),
        (lambda: plots.plot_mcb_dsc_plane({"a": {"uncertainty": 0.2}}), "miscalibration"),
        (lambda: plots.plot_miscalibration_profile({}), "worst_classes"),
        (lambda: plots.plot_resolution_frontier({"a": (0, 0.1)}), "positive"),
        (lambda: plots.plot_resolution_loss({"a": p, "b": p[1:]}), "400 entries"),
        (lambda: plots.plot_resolution_loss({"a": [np.nan]}), "'a'"),
        (lambda: plots.plot_score_decomposition(parts, axes=[]), "3 entries"),
        (lambda: plots.color_cycle(-1), "n_colors"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert plt.get_fignums() == []


def test_colours_repeat_and_the_style_is_restored():
    assert plots.color_cycle(10) == [*plots.PALETTE, *plots.PALETTE[:2]]
    settings = dict(matplotlib.rcParams)
    with plots.style_context(**{"savefig.dpi": 17}):
        assert matplotlib.rcParams["savefig.dpi"] == 17
    assert dict(matplotlib.rcParams) == settings


def test_only_the_plots_need_matplotlib():
    program = (
        "import sys; sys.modules['matplotlib'] = None; import calibre; print(1); calibre.plots"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.stdout.strip() == "1"
    assert "ImportError: calibre.plots needs matplotlib; install the `plots` extra" in result.stderr


@pytest.mark.skipif(not DATA.exists(), reason="needs the real forecasts in ../shared/data")
def test_the_legend_gives_the_published_imagenet_errors():
    data = np.load(DATA / "imagenet_resnext101_top1.npz")
    ax = plots.plot_calibration_curve(data["y"], data["p"], n_bins=20)
    assert legend_of(ax)[0] == "ECE 0.081, MCE 0.19"


def run_example(script, picture):
    command = [sys.executable, REPOSITORY / "examples" / script, picture]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_demo_halves_the_log_loss_and_draws(tmp_path):
    lines = run_example("demo.py", tmp_path / "new" / "demo.png").splitlines()
    before, after = next(line for line in lines if line.startswith("log loss")).split()[-2:]
    assert float(after) < float(before) / 2
    assert plt.imread(tmp_path / "new" / "demo.png").std() > 0


def test_the_gallery_draws(tmp_path):
    run_example("gallery.py", tmp_path / "gallery.png")
    assert plt.imread(tmp_path / "gallery.png").std() > 0


def test_low_rating_grades_each_get_a_point():
    grades = np.array([0.0003, 0.001, 0.003, 0.006, 0.012, 0.025, 0.06])
    ax = plots.plot_calibration_curve(grades, grades, sample_weight=calibre.counts([10_000] * 7))
    assert curve_of(ax) == pytest.approx(np.array([grades, grades]))
    assert (ax.get_xscale(), len(ax.texts)) == ("log", 7)


def test_the_binned_diagram_parts_high_confidences_and_takes_class_scores():
    confidences = np.repeat([0.9, 0.95, 0.99, 1.0], 50)
    ax = plots.plot_calibration_curve(np.arange(200) % 10 > 0, confidences)
    assert any(len(line.get_xdata()) == 4 for line in ax.lines)
    scores = np.tile([0.7, 0.2, 0.1], (10, 1))
    ax = plots.plot_calibration_curve(np.arange(10) % 2, {"a": scores, "b": scores[:, ::-1]})
    labels = ax.get_legend_handles_labels()[1]
    assert labels[:2] == ["a: ECE 0.20, MCE 0.20", "b: ECE 0.70, MCE 0.70"]
