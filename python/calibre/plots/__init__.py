"""Pictures of calibration. They need matplotlib, the `plots` extra.

Each function draws on the axes that it is given, or on a new figure, and changes no global
setting. For rare events, give it axes with a log scale: ``ax=probability_axes("log")``.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "calibre.plots needs matplotlib; install the `plots` extra with `pip install matplotlib`"
    ) from error

from calibre.plots._axes import probability_axes
from calibre.plots._style import PALETTE, SEMANTIC, color_cycle, style_context
from calibre.plots.binned import plot_calibration_curve
from calibre.plots.comparison import plot_calibrator_comparison
from calibre.plots.decomposition import plot_mcb_dsc_plane, plot_score_decomposition
from calibre.plots.ece import plot_ece_bin_sensitivity
from calibre.plots.multiclass import plot_classwise_reliability, plot_miscalibration_profile
from calibre.plots.reliability import plot_reliability_diagram
from calibre.plots.resolution import plot_resolution_frontier, plot_resolution_loss

__all__ = [
    "PALETTE",
    "SEMANTIC",
    "color_cycle",
    "plot_calibration_curve",
    "plot_calibrator_comparison",
    "plot_classwise_reliability",
    "plot_ece_bin_sensitivity",
    "plot_mcb_dsc_plane",
    "plot_miscalibration_profile",
    "plot_reliability_diagram",
    "plot_resolution_frontier",
    "plot_resolution_loss",
    "plot_score_decomposition",
    "probability_axes",
    "style_context",
]
