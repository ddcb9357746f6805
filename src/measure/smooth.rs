//! Smooth ECE (Błasiok & Nakkiran 2024): residuals smoothed by a reflected Gaussian.
//!
//! The integral is taken on a grid of at least eight nodes to the bandwidth.

use fearless_simd::prelude::*;
use serde::Serialize;

use super::{Gaps, IntervalRule, Measure};
use crate::exec::{self, LANES, Lanes};
use crate::{Forecasts, Result, numeric};

const FINEST_INTERVALS: usize = 8192;
const LEAST_BANDWIDTH: f64 = 1e-3;
/// From this bandwidth on, the reflected kernel is flat to the last bit.
const FLAT_BANDWIDTH: f64 = 3.0;

options! {
    /// An ECE with a Gaussian kernel in place of bins.
    SmoothError {
        /// The kernel's standard deviation. `None` takes the one that equals the error.
        bandwidth: Option<f64> = None,
    }
}

impl Measure for SmoothError {
    fn value(&self, forecasts: &Forecasts) -> Result<f64> {
        Ok(smooth_calibration_error(forecasts, self.bandwidth)?.error)
    }

    fn interval_rule(&self) -> IntervalRule {
        IntervalRule::Norm { gaps: Gaps::Smooth { bandwidth: self.bandwidth }, squared: false }
    }
}

/// A smooth ECE and its bandwidth.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Smoothed {
    /// The integral of the smoothed residuals' absolute value.
    pub error: f64,
    /// The kernel's standard deviation.
    pub bandwidth: f64,
}

/// Residual mass at the nodes of an even grid over [0, 1].
#[derive(Clone)]
pub(crate) struct Residuals(Vec<f64>);

impl Residuals {
    /// An empty grid that is fine enough for `bandwidth`.
    pub fn for_bandwidth(bandwidth: f64) -> Self {
        Self(vec![0.0; Self::intervals_for(bandwidth) + 1])
    }

    fn intervals_for(bandwidth: f64) -> usize {
        ((16.0 / bandwidth) as usize).next_power_of_two().clamp(128, FINEST_INTERVALS)
    }

    /// Shares a residual between the two nodes around its prediction.
    #[inline(always)]
    pub fn add(&mut self, prediction: f64, residual: f64) {
        let intervals = self.0.len() as i32 - 1;
        let position = prediction * f64::from(intervals);
        let node = (position as i32).min(intervals - 1);
        let upper = residual * (position - f64::from(node));
        numeric::add_into(&mut self.0[node as usize..][..2], &[residual - upper, upper]);
    }

    fn halved(&self) -> Self {
        let odd = |node: usize| self.0.get(node).map_or(0.0, |mass| mass / 2.0);
        let even = (0..self.0.len()).step_by(2);
        Self(even.map(|node| self.0[node] + odd(node.wrapping_sub(1)) + odd(node + 1)).collect())
    }

    pub fn smoothed_norm(&self, bandwidth: f64) -> f64 {
        let intervals = self.0.len() - 1;
        if intervals > Self::intervals_for(bandwidth) {
            return self.halved().smoothed_norm(bandwidth);
        }
        // Linear binning has already added a variance of 1/6, in squared grid steps.
        let variance = (bandwidth.min(FLAT_BANDWIDTH) * intervals as f64).powi(2) - 1.0 / 6.0;
        let reach = (5.5 * variance.sqrt()) as usize;
        let kernel: Vec<f64> =
            (0..=reach).map(|step| (-0.5 * (step * step) as f64 / variance).exp()).collect();
        let period = 2 * intervals;
        let reflect = |index: usize| match (index + period - reach % period) % period {
            // An end node is its own mirror image.
            node if node % intervals == 0 => 2.0 * self.0[node],
            node => self.0[node.min(period - node)],
        };
        const WIDE: usize = 4 * LANES;
        let mass: Vec<f64> = (0..intervals + 2 * reach + WIDE).map(reflect).collect();
        let mut heights = vec![0.0; intervals + WIDE];
        vectorized!(simd => for (first, out) in (reach..).step_by(WIDE).zip(heights.chunks_exact_mut(WIDE)) {
            let mut sums = [Lanes::splat(simd, 0.0); 4];
            for (step, &weight) in kernel.iter().enumerate() {
                let weight = if step == 0 { weight / 2.0 } else { weight };
                let (left, right) = (&mass[first - step..][..WIDE], &mass[first + step..][..WIDE]);
                for (part, sum) in sums.iter_mut().enumerate() {
                    let lanes = part * LANES..(part + 1) * LANES;
                    let pair = Lanes::from_slice(simd, &left[lanes.clone()]) + Lanes::from_slice(simd, &right[lanes]);
                    *sum = pair.mul_add(weight, *sum);
                }
            }
            for (sum, out) in sums.iter().zip(out.chunks_exact_mut(LANES)) {
                sum.abs().store_slice(out);
            }
        });
        let area =
            heights[..=intervals].iter().sum::<f64>() - (heights[0] + heights[intervals]) / 2.0;
        area / (2.0 * kernel.iter().sum::<f64>() - 1.0)
    }
}

/// Smooth ECE at `bandwidth`, or else at the bandwidth that equals its own error.
pub fn smooth_calibration_error(sample: &Forecasts, bandwidth: Option<f64>) -> Result<Smoothed> {
    if let Some(bandwidth) = bandwidth {
        let valid = (LEAST_BANDWIDTH..f64::INFINITY).contains(&bandwidth);
        ensure!(
            valid,
            BadOption,
            in "bandwidth",
            "bandwidth must be finite and at least {LEAST_BANDWIDTH}, got {bandwidth}"
        );
    }
    let start = || Residuals::for_bandwidth(bandwidth.unwrap_or(LEAST_BANDWIDTH));
    let parts =
        sample.scan_in(exec::tasks_for(sample.len() / 4).min(16), start, |grid, block| {
            block.rows().for_each(|(x, y, w)| grid.add(x, w * (y - x)));
        })?;
    let residuals = Residuals(numeric::sum_lists(parts.into_iter().map(|grid| grid.0).collect()));
    let weight = sample.summary()?.weight;
    let at =
        |bandwidth: f64| Smoothed { error: residuals.smoothed_norm(bandwidth) / weight, bandwidth };
    Ok(bandwidth.map_or_else(|| fixed_point(at), at))
}

/// The error falls as the bandwidth grows, so any bandwidth and its error bracket the
/// fixed point. The Illinois method then closes in.
fn fixed_point(at: impl Fn(f64) -> Smoothed) -> Smoothed {
    let excess = |point: &Smoothed| point.error - point.bandwidth;
    let mut far = at(0.02);
    let mut near = at(far.error.max(LEAST_BANDWIDTH));
    let mut far_excess = excess(&far);
    for _ in 0..20 {
        if excess(&near) * far_excess >= 0.0 || excess(&near).abs() < 1e-9 {
            break;
        }
        let share = excess(&near) / (excess(&near) - far_excess);
        let next = at(near.bandwidth + share * (far.bandwidth - near.bandwidth));
        if excess(&next) * excess(&near) < 0.0 {
            (far, far_excess) = (near, excess(&near));
        } else {
            far_excess /= 2.0;
        }
        near = next;
    }
    near
}
