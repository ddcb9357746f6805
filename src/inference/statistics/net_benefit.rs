//! The net benefit at one threshold (Vickers & Elkin 2006).

use super::{Evaluate, Figure, Shape, Slice};
use crate::Result;

options! {
    /// The true positives a case, less the false ones times the threshold's odds.
    NetBenefit {
        /// The least forecast that is treated.
        threshold: f64 = 0.5,
    }
}

impl Evaluate for NetBenefit {
    fn figure<'a>(&self, slice: &'a Slice) -> Result<Figure<'a>> {
        let (threshold, size) = (self.threshold, slice.size()?);
        ensure!(
            (0.0..1.0).contains(&threshold),
            BadOption,
            "the threshold must be at least 0 and under 1"
        );
        let least =
            threshold - crate::order::edge_tolerance(threshold, slice.forecasts.scores.epsilon);
        let gains =
            move |p: f64| if p >= least { [-threshold / (1.0 - threshold), 1.0] } else { [0.0; 2] };
        let gain = |(p, y, w): (f64, f64, f64)| w * ((1.0 - y) * gains(p)[0] + y * gains(p)[1]);
        let value = slice.forecasts.sum(|block| [block.rows().map(gain).sum()])?[0] / size;
        let influences = slice.influences(move |block, [no, yes, leverage]| {
            for ((&p, no), yes) in block.x.iter().zip(no).zip(yes) {
                [*no, *yes] = gains(p).map(|gain| (gain - value) / size);
            }
            leverage.fill(1.0 / size);
        });
        Ok(Figure::smooth(value, Shape::Symmetric, influences))
    }
}
