//! A quantile of numbers that only rise, in logarithmic time for each rise.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The numbers are not negative, so their bits sort as they do. They start at zero.
pub(crate) struct RunningQuantile {
    values: Vec<u64>,
    /// Whether each is among the lowest, up to the quantile. Since numbers only rise, the
    /// greatest of those is the greatest that has ever been one.
    is_low: Vec<bool>,
    greatest_low: u64,
    /// The others, each at a value that it has had. Stale ones are renewed when they surface.
    high: BinaryHeap<Reverse<(u64, usize)>>,
    fraction: f64,
}

impl RunningQuantile {
    pub fn new(count: usize, share: f64) -> Self {
        let position = share.clamp(0.0, 1.0) * (count - 1) as f64;
        let lows = position as usize + 1;
        Self {
            values: vec![0; count],
            is_low: (0..count).map(|index| index < lows).collect(),
            greatest_low: 0,
            high: (lows..count).map(|index| Reverse((0, index))).collect(),
            fraction: position.fract(),
        }
    }

    fn least_high(&mut self) -> Option<(u64, usize)> {
        loop {
            let mut top = self.high.peek_mut()?;
            let (value, index) = top.0;
            if value == self.values[index] {
                return Some((value, index));
            }
            top.0.0 = self.values[index];
        }
    }

    pub fn raise(&mut self, index: usize, value: f64) {
        let mut joining = ((value + 0.0).to_bits(), index);
        self.values[index] = joining.0;
        if !self.is_low[index] || joining.0 <= self.greatest_low {
            return;
        }
        if let Some(least) = self.least_high().filter(|least| least.0 < joining.0) {
            self.high.pop();
            self.high.push(Reverse(std::mem::replace(&mut joining, least)));
            (self.is_low[index], self.is_low[least.1]) = (false, true);
        }
        self.greatest_low = self.greatest_low.max(joining.0);
    }

    /// As [`super::quantile`].
    pub fn value(&mut self) -> f64 {
        let above = self.least_high().map_or(self.greatest_low, |least| least.0);
        super::quantile(&[self.greatest_low, above].map(f64::from_bits), self.fraction)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn it_is_the_quantile_of_a_full_sort(share in 0.0..1.0, rises in prop::collection::vec((0..9usize, 0..4u8), 0..80)) {
            let (mut running, mut values) = (RunningQuantile::new(9, share), [0.0; 9]);
            for (index, rise) in rises {
                values[index] += f64::from(rise);
                running.raise(index, values[index]);
                let mut sorted = values;
                sorted.sort_by(f64::total_cmp);
                prop_assert_eq!(running.value(), crate::numeric::quantile(&sorted, share));
            }
        }
    }
}
