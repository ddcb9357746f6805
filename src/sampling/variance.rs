//! The one variance loop: from each row's influence on a figure to the figure's variance.
//!
//! To first order, a figure's error is the weighted sum of its rows' influences, so its variance is
//! the sum of the squares of the independent units' totals (the sandwich estimate). That is too
//! small where a few units carry much of the figure, since the figure is fitted to them. Leverages
//! correct this. `docs/methods.md` has the formulas and their sources.

use super::Units;
use super::censored::CensoredSum;
use crate::numeric::tails::student_tails;

/// The estimated variance of a figure.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variance {
    /// NaN where the units are too few to tell.
    pub value: f64,
    /// Of the Student's t distribution that the figure's error over its standard error follows.
    pub degrees_of_freedom: f64,
}

impl Variance {
    pub const UNKNOWN: Self = Self::known(f64::NAN);

    /// One that a model states, and that was not estimated from the spread of the units.
    pub const fn known(value: f64) -> Self {
        Self { value, degrees_of_freedom: f64::INFINITY }
    }

    /// From the sums of powers of the totals of so many units, none of which has much leverage.
    pub(super) fn of_many_units(count: f64, squares: f64, fourth_powers: f64) -> Self {
        let sums = UnitSums { count, squares, fourth_powers, strata: Vec::new() };
        let degrees_of_freedom = sums.empirical_degrees_of_freedom().min(count - 1.0).max(1.0);
        Self { value: squares * count / (count - 1.0), degrees_of_freedom }
    }

    /// The chance of an error this large, in either direction.
    pub fn p_value(&self, error: f64) -> f64 {
        let t = if error == 0.0 && self.value == 0.0 { 0.0 } else { error / self.value.sqrt() };
        student_tails(t, self.degrees_of_freedom)
    }
}

/// What one row does to a figure. Each pair is for a non-event and for an event.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Influence {
    /// Its index among the rows that the [`Units`] are of.
    pub row: usize,
    /// How its weight divides between the two outcomes.
    pub weights: [f64; 2],
    /// The change in the figure for each unit of weight. The weighted sum over all rows is 0.
    pub change: [f64; 2],
    /// The share of the figure that each unit of weight determines: a diagonal entry of the hat matrix.
    pub leverage: [f64; 2],
}

impl Influence {
    /// The weighted sum of a pair over the two outcomes.
    #[inline(always)]
    pub fn total(&self, pair: [f64; 2]) -> f64 {
        self.weights[0] * pair[0] + self.weights[1] * pair[1]
    }

    /// What it would add to the variance if all rows, or all the cases that they count, were independent.
    #[inline(always)]
    pub fn square(&self, weights_are_counts: bool) -> f64 {
        if weights_are_counts {
            self.total(self.change.map(|change| change * change))
        } else {
            self.total(self.change).powi(2)
        }
    }
}

/// The sums over one cluster's rows.
#[derive(Clone, Copy, Default)]
struct ClusterSums {
    change: f64,
    leverage: f64,
}

/// The sums over independent units, from which their variance follows.
#[derive(Clone)]
struct UnitSums {
    count: f64,
    squares: f64,
    fourth_powers: f64,
    /// For each stratum, the sum of its units' totals and of their squares.
    strata: Vec<[f64; 2]>,
}

impl UnitSums {
    #[inline(always)]
    fn add(&mut self, count: f64, total: f64, stratum: Option<u32>) {
        let square = total * total;
        self.count += count;
        self.squares += count * square;
        self.fourth_powers += count * square * square;
        if let Some(stratum) = stratum {
            crate::numeric::add_into(
                &mut self.strata[stratum as usize],
                &[count * total, count * square],
            );
        }
    }

    /// Multiplies every square by `factor`.
    fn scale(&mut self, factor: f64) {
        (self.squares, self.fourth_powers) =
            (self.squares * factor, self.fourth_powers * factor * factor);
        self.strata.iter_mut().for_each(|[sum, squares]| {
            (*sum, *squares) = (*sum * factor.sqrt(), *squares * factor)
        });
    }

    /// The sum of squares about each stratum's mean, times `n / (n - 1)` for its `n` units. A
    /// stratum of one unit is compared with the overall mean, which errs on the side of caution.
    fn within_strata(&self, sizes: &[f64]) -> f64 {
        let each = self.strata.iter().zip(sizes).map(|(&[sum, squares], &n)| {
            if n > 1.0 { (squares - sum * sum / n).max(0.0) * n / (n - 1.0) } else { squares }
        });
        // The totals already carry the correction for one overall mean.
        each.sum::<f64>() * (self.count - 1.0) / self.count
    }

    /// Satterthwaite's degrees of freedom, `2 V^2 / Var(V)`, with the variance of the sum of
    /// squares `V` estimated from the squares themselves (Pan & Wall 2002).
    fn empirical_degrees_of_freedom(&self) -> f64 {
        let spread = self.fourth_powers - self.squares * self.squares / self.count;
        2.0 * self.squares * self.squares / spread.max(0.0)
    }
}

/// Adds up the influences of a sample's rows, in any order.
pub(crate) struct VarianceSum<'a> {
    units: &'a Units,
    sums: UnitSums,
    clusters: Vec<ClusterSums>,
    /// With clusters, the sum of squares that independent rows would give.
    row_squares: f64,
    /// With counted cases, each outcome's part of the variance, and that times `h / (1 - h)`.
    by_outcome: [[f64; 2]; 2],
    /// Whether every row or cluster is taken to have the same leverage.
    ignores_leverage: bool,
    censored: Option<CensoredSum<'a>>,
}

impl<'a> VarianceSum<'a> {
    pub fn new(units: &'a Units) -> Self {
        let strata = vec![[0.0; 2]; units.strata.as_ref().map_or(0, |strata| strata.sizes.len())];
        let sums = UnitSums { count: 0.0, squares: 0.0, fourth_powers: 0.0, strata };
        let clusters = vec![ClusterSums::default(); units.count(0)];
        Self {
            units,
            sums,
            clusters,
            row_squares: 0.0,
            by_outcome: [[0.0; 2]; 2],
            ignores_leverage: false,
            censored: units.censored.as_ref().map(CensoredSum::new),
        }
    }

    /// The plain sandwich, `n / (n - 1)` times the sum of squares, as survey packages report it.
    pub fn ignoring_leverage(self) -> Self {
        Self { ignores_leverage: true, ..self }
    }

    pub fn add(&mut self, rows: impl IntoIterator<Item = Influence>) {
        let stratum = |row: usize| self.units.strata.as_ref().map(|strata| strata.ids[row]);
        if let Some(censored) = &mut self.censored {
            rows.into_iter().for_each(|row| censored.add(&row));
        } else if let Some(clusters) = &self.units.clusters {
            for row in rows {
                let (sums, change) =
                    (&mut self.clusters[clusters.ids[row.row] as usize], row.total(row.change));
                sums.change += change;
                sums.leverage += row.total(row.leverage);
                self.row_squares += row.square(self.units.weights_are_counts);
            }
        } else if self.units.are_cases() {
            // HC2: each square over `1 - h`. For a mean, that divides by `n - 1` in place of `n`.
            // The sums are local, so that they stay in registers.
            let ([mut counts, mut parts, mut of_leverages], has_strata) =
                ([[0.0; 2]; 3], self.units.strata.is_some());
            for row in rows {
                for outcome in 0..2 {
                    let (cases, change, leverage) =
                        (row.weights[outcome], row.change[outcome], row.leverage[outcome]);
                    // An outcome that is absent may have any leverage.
                    let inflation = 1.0 / (1.0 - leverage * f64::from(cases > 0.0)).max(0.0);
                    let part = cases * change * change * inflation;
                    counts[outcome] += cases;
                    parts[outcome] += part;
                    of_leverages[outcome] += part * leverage * inflation;
                    if has_strata {
                        self.sums.add(cases, change * inflation.sqrt(), stratum(row.row));
                    }
                }
            }
            for (outcome, sums) in self.by_outcome.iter_mut().enumerate() {
                crate::numeric::add_into(sums, &[parts[outcome], of_leverages[outcome]]);
            }
            self.sums.count += if has_strata { 0.0 } else { counts[0] + counts[1] };
        } else {
            // HC3: each total over `1 - h`, which is how far the figure moves without that row.
            for row in rows {
                let leverage = if self.ignores_leverage { 0.0 } else { row.total(row.leverage) };
                let left_out = row.total(row.change) / (1.0 - leverage).max(0.0);
                self.sums.add(1.0, left_out, stratum(row.row));
            }
        }
    }

    pub fn finish(self) -> Variance {
        self.finish_with(&[])
    }

    /// `direct` has more changes, which censoring does not weight, by row of the whole sample.
    pub fn finish_with(mut self, direct: &[(u32, f64)]) -> Variance {
        if let Some(censored) = self.censored {
            return if self.units.is_one_cluster() {
                Variance::UNKNOWN
            } else {
                censored.finish(direct)
            };
        }
        let (squares, degrees_of_freedom) = if self.units.clusters.is_some() {
            let degrees_of_freedom = self.add_clusters();
            (self.sums.squares, degrees_of_freedom.min(self.sums.empirical_degrees_of_freedom()))
        } else if self.units.are_cases() {
            // Welch's formula over the two outcomes, each with `(1 - h) / h` degrees of freedom.
            let [[others, of_others], [events, of_events]] = self.by_outcome;
            (others + events, (others + events).powi(2) / (others * of_others + events * of_events))
        } else {
            // The jackknife's factor of `(n - 1) / n`.
            let factor = (self.sums.count - 1.0) / self.sums.count;
            self.sums.scale(if self.ignores_leverage { factor.recip() } else { factor });
            (self.sums.squares, self.sums.empirical_degrees_of_freedom())
        };
        let (value, means) = match &self.units.strata {
            Some(strata) => (
                self.sums.within_strata(&strata.sizes),
                strata.sizes.iter().filter(|&&size| size > 1.0).count(),
            ),
            None => (squares, 1),
        };
        if self.sums.count <= 1.0 || !value.is_finite() {
            return Variance::UNKNOWN;
        }
        let degrees_of_freedom =
            degrees_of_freedom.min(self.sums.count - means.max(1) as f64).max(1.0);
        Variance { value, degrees_of_freedom }
    }

    /// Adds the leave-one-cluster-out totals (CR3), scaled so that their sum of squares is unbiased
    /// under a working model, and gives its degrees of freedom under that model (Bell & McCaffrey
    /// 2002; Hansen 2025). The model has independent rows and a random effect for each cluster,
    /// whose size is estimated (Imbens & Kolesár 2016).
    fn add_clusters(&mut self) -> f64 {
        if self.ignores_leverage {
            self.clusters.iter_mut().for_each(|cluster| cluster.leverage = 1.0);
        }
        let total: f64 = self.clusters.iter().map(|cluster| cluster.leverage).sum();
        self.clusters.iter_mut().for_each(|cluster| cluster.leverage /= total);
        let mut strata =
            vec![None; if self.units.strata.is_some() { self.clusters.len() } else { 0 }];
        if let Some((clusters, of_rows)) =
            self.units.clusters.as_ref().zip(self.units.strata.as_ref())
        {
            clusters
                .ids
                .iter()
                .zip(&of_rows.ids)
                .for_each(|(&id, &stratum)| strata[id as usize] = Some(stratum));
        }
        let mut squared_shares = 0.0;
        for (index, cluster) in self.clusters.iter().enumerate() {
            self.sums.add(
                1.0,
                cluster.change / (1.0 - cluster.leverage),
                strata.get(index).copied().flatten(),
            );
            squared_shares += cluster.leverage.powi(2);
        }
        // With `h` a cluster's leverage, its share of the variance is `h` under independence, and in
        // proportion to `h^2` under a random effect. The shares `v` sum to 1.
        let of_effects = (1.0 - self.row_squares / self.sums.squares).max(0.0);
        let [mut mean, mut own, mut hq, mut hh, mut qq] = [0.0; 5];
        for &ClusterSums { leverage: h, .. } in &self.clusters {
            let v = (1.0 - of_effects) * h + of_effects * h * h / squared_shares;
            // The residual totals have the covariance `diag(v) + h q' + q h'`, and each is scaled by `a`.
            let (q, a2) = (h / 2.0 - v, (1.0 - h).powi(-2));
            mean += a2 * (v + 2.0 * h * q);
            own += a2 * a2 * v * (v + 4.0 * h * q);
            (hq, hh, qq) = (hq + a2 * h * q, hh + a2 * h * h, qq + a2 * q * q);
        }
        self.sums.scale(1.0 / mean);
        mean * mean / (own + 2.0 * hq * hq + 2.0 * hh * qq)
    }
}
