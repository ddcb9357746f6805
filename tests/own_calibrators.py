"""Calibrators as users write them. Old pickles name this module, so it keeps its name."""

import calibre
import numpy as np


class Shrink(calibre.BaseCalibrator):
    def __init__(self, *, share=0.1):
        self.share = share

    def _fit_impl(self, X, y, sample_weight=None):
        self.rate_ = float(np.average(y, weights=sample_weight))

    def transform(self, X):
        return (1 - self.share) * np.asarray(X) + self.share * self.rate_


class OwnPlatt(calibre.PlattCalibrator):
    pass
