//! Watching calibration for as long as a service runs.
//!
//! The whole stream, each class and each key has its own evidence. Their weighted sum is evidence
//! too, so one alarm covers them all.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::evidence::{Bets, Evidence, Likeliest};
use super::history::{History, ShiftPoint};
use super::periods::{PeriodEvidence, Totals};
use crate::data::{By, Data, Forecasts};
use crate::numeric::ln_add_exp;
use crate::{Result, limits};

/// The share of the evidence so far that the classes get when they first come, and so do the keys.
const SHARE_OF_PARTS: f64 = 0.25;
/// The `j`th key from 0 gets `c / ((j + c) (j + c + 1))` of the keys' share, which sums to 1.
const EARLY_KEYS: f64 = 50.0;

/// The likeliest drift.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Drift {
    /// Whether the slope drifted, and not the level.
    pub is_slope: bool,
    /// The slope, or the shift of the log odds.
    pub size: f64,
    /// About how many cases came before it, or with periods how many of those.
    pub since: f64,
    /// The label of the period in which it began.
    pub period: Option<Value>,
    /// The events since then.
    pub observed: f64,
    /// The sum of the forecasts since then.
    pub expected: f64,
    /// The key that drifted, unless it is all rows.
    pub key: Option<Value>,
    /// The class that drifted, unless it is the event or the top label.
    #[serde(rename = "column")]
    pub class: Option<usize>,
}

/// What else is known of a batch.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The label of the period that all its rows are in, such as their day.
    pub period: Option<&'a Value>,
    /// Some keys, and each row's place among them.
    pub keys: Option<(&'a [Value], &'a [u32])>,
}

/// One class or key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    key: Option<Value>,
    class: Option<usize>,
    /// The log of the evidence that it was given to start with.
    ln_stake: f64,
    cases: Option<Evidence>,
    periods: Option<PeriodEvidence>,
}

impl Part {
    fn update(
        &mut self,
        sample: &Forecasts,
        bets: Bets,
        elapsed: f64,
        has_periods: bool,
    ) -> Result<()> {
        match has_periods {
            true => Totals::of(sample)
                .map(|totals| self.periods.get_or_insert_default().open.add(&totals)),
            false => self.cases.get_or_insert_default().update(sample, bets, elapsed),
        }
    }

    fn ln_evidence(&self) -> f64 {
        self.ln_stake
            + self.periods.as_ref().map_or_else(
                || self.cases.as_ref().map_or(0.0, Evidence::ln_e_value),
                PeriodEvidence::ln_e_value,
            )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Periods {
    /// The label of the one that is not yet whole, and how many came before it.
    open: Value,
    count: f64,
    shifts: PeriodEvidence,
    slopes: PeriodEvidence,
}

/// An alarm for drifting calibration, which may be read after every batch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CalibrationMonitor {
    alpha: f64,
    /// Files of version 2 have none of the fields with a default.
    #[serde(default = "Bets::of_version_2")]
    bets: Bets,
    classes: usize,
    alarm_at: Option<f64>,
    /// Of the event, or of the top label. With periods it only counts the cases.
    #[serde(flatten)]
    whole: Evidence,
    #[serde(default)]
    periods: Option<Periods>,
    /// The log of the share of its evidence that the whole stream has kept.
    #[serde(default)]
    ln_kept: f64,
    /// The log of the evidence that was set aside for keys.
    #[serde(default)]
    ln_for_keys: Option<f64>,
    #[serde(default)]
    of_classes: Vec<Part>,
    /// By the key's JSON.
    #[serde(default)]
    of_keys: BTreeMap<String, Part>,
    #[serde(flatten)]
    history: History,
}

impl CalibrationMonitor {
    /// `alpha` bounds the chance of ever raising a false alarm. The tolerance is 0.05.
    pub fn new(alpha: f64) -> Result<Self> {
        Self::with_tolerance(alpha, 0.05)
    }

    /// Shifts of the log odds within `tolerance` are no drift.
    pub fn with_tolerance(alpha: f64, tolerance: f64) -> Result<Self> {
        ensure!(alpha > 0.0 && alpha < 1.0, BadOption, in "alpha", "alpha must be between 0 and 1, got {alpha}");
        ensure!((0.0..=5.0).contains(&tolerance), BadOption, in "tolerance", "tolerance must be from 0 to 5, got {tolerance}");
        let (whole, of_classes, of_keys, history) = Default::default();
        Ok(Self {
            alpha,
            bets: Bets::new(tolerance),
            classes: 0,
            alarm_at: None,
            whole,
            periods: None,
            ln_kept: 0.0,
            ln_for_keys: None,
            of_classes,
            of_keys,
            history,
        })
    }

    /// Takes a batch of independent cases. After an error it is as it was.
    pub fn update(&mut self, data: &Data) -> Result<()> {
        self.updated(data, Batch::default()).map(|next| *self = next)
    }

    /// The monitor after a batch that may have a period and keys.
    pub fn updated(&self, data: &Data, batch: Batch) -> Result<Self> {
        self.require_compatible(data, batch)?;
        let (mut next, bets, has_periods) = (self.clone(), self.bets, batch.period.is_some());
        next.classes = data.scores.classes();
        batch.period.into_iter().for_each(|label| next.enter(label));
        let of_whole = |_, sample: &Forecasts| {
            let (mut whole, rows) = (self.whole.clone(), sample.summary()?.weight);
            match has_periods {
                true => whole.cases += rows,
                false => whole.update(sample, bets, rows)?,
            }
            Ok((whole, Totals::of(sample)?, History::certain_misses(sample)?))
        };
        let (whole, totals, misses) = data.map_slices(By::Whole, of_whole)?.remove(0);
        let elapsed = whole.cases - self.whole.cases;
        // Stakes come from the evidence before this batch, so they cannot depend on its outcomes.
        next.open_parts(batch)?;
        if !next.of_classes.is_empty() {
            next.of_classes = data.map_slices(By::Class, |class, sample| {
                let mut part = next.of_classes[class].clone();
                part.update(sample, bets, elapsed, has_periods).map(|()| part)
            })?;
        }
        if let Some((keys, codes)) = batch.keys {
            let parts = data.map_slices(By::Group(codes), |code, sample| {
                let (name, mut part) =
                    (keys[code].to_string(), next.of_keys[&keys[code].to_string()].clone());
                part.update(sample, bets, elapsed, has_periods).map(|()| (name, part))
            })?;
            next.of_keys.extend(parts);
        }
        next.whole = whole;
        for own in
            next.periods.iter_mut().flat_map(|periods| [&mut periods.shifts, &mut periods.slopes])
        {
            own.open.add(&totals);
        }
        let (time, ln_e_value) = (
            next.periods.as_ref().map_or(next.whole.cases, |periods| periods.count),
            next.ln_e_value(),
        );
        if ln_e_value >= -self.alpha.ln() && next.alarm_at.is_none() {
            (next.alarm_at, next.history.alarm_period) =
                (Some(next.whole.cases), self.periods.as_ref().map(|periods| periods.open.clone()));
        }
        next.history.add(time, ln_e_value, totals, batch.period, misses, bets.tolerance);
        Ok(next)
    }

    fn require_compatible(&self, data: &Data, batch: Batch) -> Result<()> {
        data.info.weights.require_known_cases("a monitor")?;
        let weights = data.info.weights;
        ensure!(
            (1e-50..1e50).contains(&weights.unit) && !weights.spans_widely,
            Unsuitable,
            "a monitor adds up weights over batches, so they must be of ordinary sizes; rescale them"
        );
        ensure!(
            data.info.censoring.is_none(),
            Unsuitable,
            "a monitor cannot take censored outcomes"
        );
        ensure!(data.info.clusters.is_none(), Unsuitable, "a monitor takes periods, but no groups");
        let (seen, classes) = (self.classes, data.scores.classes());
        ensure!(
            [0, classes].contains(&seen),
            Shape,
            "the monitor has seen {seen} classes, but this batch has {classes}"
        );
        ensure!(
            seen == 0 || self.periods.is_some() == batch.period.is_some(),
            Unsuitable,
            in "period",
            "give a period with every batch of a monitor, or with none; reset it to change"
        );
        if let Some((label, periods)) = batch.period.zip(self.periods.as_ref()) {
            // Dates are in ISO's form, so they sort as text.
            let [date, open] = [label, &periods.open].map(|label| label["date"].as_str());
            let (is_earlier, shown) =
                (date.is_some() && date < open, label.get("date").unwrap_or(label));
            ensure!(
                *label == periods.open || !(is_earlier || self.history.has_period(label)),
                Unsuitable,
                in "period",
                "the period {shown} ended when a later one came; give the periods in order, each once all its labels are in"
            );
        }
        let has_keys = |(keys, codes): (&[Value], &[u32])| {
            codes.iter().all(|&code| (code as usize) < keys.len())
        };
        ensure!(batch.keys.is_none_or(has_keys), Shape, "a row has a key that is not listed");
        Ok(())
    }

    /// A new label ends the period before it.
    fn enter(&mut self, label: &Value) {
        let start = || Periods {
            open: label.clone(),
            count: 0.0,
            shifts: PeriodEvidence::default(),
            slopes: PeriodEvidence::of_slopes(),
        };
        let periods = self.periods.get_or_insert_with(start);
        if periods.open != *label {
            (periods.open, periods.count) = (label.clone(), periods.count + 1.0);
            let parts = self
                .of_classes
                .iter_mut()
                .chain(self.of_keys.values_mut())
                .filter_map(|part| part.periods.as_mut());
            parts
                .chain([&mut periods.shifts, &mut periods.slopes])
                .for_each(|own| own.close(self.bets.tolerance, periods.count));
        }
    }

    /// Takes a share of the whole stream's evidence away, and gives its log.
    fn set_aside(&mut self) -> f64 {
        let ln_share = self.ln_of_whole() + SHARE_OF_PARTS.ln();
        self.ln_kept += (1.0 - SHARE_OF_PARTS).ln();
        ln_share
    }

    fn open_parts(&mut self, batch: Batch) -> Result<()> {
        let part = |key, class, ln_stake| Part { key, class, ln_stake, cases: None, periods: None };
        if self.of_classes.is_empty() && (3..=limits::WATCHED_CLASSES).contains(&self.classes) {
            let ln_stake = self.set_aside() - (self.classes as f64).ln();
            self.of_classes =
                (0..self.classes).map(|class| part(None, Some(class), ln_stake)).collect();
        }
        for key in batch.keys.map_or(&[][..], |keys| keys.0) {
            let ln_for_keys = self.ln_for_keys.unwrap_or_else(|| self.set_aside());
            let place = EARLY_KEYS + self.of_keys.len() as f64;
            let ln_stake = ln_for_keys + (EARLY_KEYS / (place * (place + 1.0))).ln();
            self.ln_for_keys = Some(ln_for_keys);
            self.of_keys
                .entry(key.to_string())
                .or_insert_with(|| part(Some(key.clone()), None, ln_stake));
            limits::check(
                "the number of keys that a monitor watches",
                self.of_keys.len(),
                1,
                limits::KEYS,
            )?;
        }
        Ok(())
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.of_classes.iter().chain(self.of_keys.values())
    }

    fn ln_of_whole(&self) -> f64 {
        // Shifts are the usual drift, so they get three quarters.
        let of_periods = |own: &Periods| {
            ln_add_exp(
                own.shifts.ln_e_value() + 0.75f64.ln(),
                own.slopes.ln_e_value() + 0.25f64.ln(),
            )
        };
        self.ln_kept + self.periods.as_ref().map_or_else(|| self.whole.ln_e_value(), of_periods)
    }

    fn ln_e_value(&self) -> f64 {
        let for_later_keys = self
            .ln_for_keys
            .map(|all| all + (EARLY_KEYS / (EARLY_KEYS + self.of_keys.len() as f64)).ln());
        self.parts()
            .map(Part::ln_evidence)
            .chain(for_later_keys)
            .fold(self.ln_of_whole(), ln_add_exp)
    }

    /// The evidence against calibration now. It starts at 1.
    pub fn e_value(&self) -> f64 {
        self.ln_e_value().exp().min(f64::MAX)
    }

    /// The cases seen when the evidence first reached `1 / alpha`, if it has.
    pub fn alarm_at(&self) -> Option<f64> {
        self.alarm_at
    }

    /// The period whose end raised the alarm.
    pub fn alarm_period(&self) -> Option<&Value> {
        self.history.alarm_period.as_ref()
    }

    /// The cases seen.
    pub fn cases(&self) -> f64 {
        self.whole.cases
    }

    /// The bound on the chance of a false alarm.
    pub fn alpha(&self) -> f64 {
        self.alpha
    }

    /// The shift of the log odds that is no drift.
    pub fn tolerance(&self) -> f64 {
        self.bets.tolerance
    }

    /// Some pairs of the cases or the whole periods seen, and the log of the evidence then.
    pub fn history(&self) -> &[[f64; 2]] {
        &self.history.history
    }

    /// The shift of the whole stream over time.
    pub fn shifts(&self) -> Vec<ShiftPoint> {
        self.history.points()
    }

    /// Whether batches without a period have been clearly too high, and also clearly too low.
    pub fn swings_both_ways(&self) -> bool {
        self.periods.is_none() && self.history.swings == [true; 2]
    }

    /// The events at a forecast of exactly 0, and the non-events at exactly 1.
    pub fn certain_misses(&self) -> [f64; 2] {
        self.history.certain_misses
    }

    /// After an alarm, what the latest cases point to, if anything.
    pub fn drift(&self) -> Option<Drift> {
        self.alarm_at?;
        let of_cases = |own: &Evidence| {
            [false, true].map(|is_slope| own.likeliest(is_slope, self.bets, self.cases()))
        };
        let part = self
            .parts()
            .max_by(|a, b| a.ln_evidence().total_cmp(&b.ln_evidence()))
            .filter(|part| part.ln_evidence() > self.ln_of_whole());
        let each: Vec<Likeliest> = match (part, &self.periods) {
            (Some(part), _) => part
                .cases
                .iter()
                .flat_map(of_cases)
                .chain(part.periods.iter().map(PeriodEvidence::likeliest))
                .collect(),
            (None, Some(periods)) => vec![periods.shifts.likeliest(), periods.slopes.likeliest()],
            (None, None) => of_cases(&self.whole).into(),
        };
        let best = each.into_iter().max_by(|a, b| a.log_ratio.total_cmp(&b.log_ratio))?;
        let Likeliest { log_ratio, is_slope, size, since, observed, expected } = best;
        let (key, class) = part.map_or((None, None), |part| (part.key.clone(), part.class));
        let period = self.periods.as_ref().and_then(|_| self.history.period_at(since));
        (log_ratio > -self.alpha.ln() && size.is_finite()).then_some(Drift {
            is_slope,
            size,
            since,
            period,
            observed,
            expected,
            key,
            class,
        })
    }

    pub(crate) fn check(&self) -> Result<()> {
        Self::with_tolerance(self.alpha, self.bets.tolerance)?;
        let rows = self.cases();
        let of_periods = self.parts().filter_map(|part| part.periods.as_ref());
        ensure!(
            (0.0..1e30).contains(&rows)
                && self.history.is_possible()
                && self.bets.are_possible()
                && self.alarm_at.is_none_or(|at| (0.0..=rows).contains(&at))
                && [0, self.classes].contains(&self.of_classes.len())
                && self.parts().all(|part| part.class.is_none_or(|class| class < self.classes))
                && self
                    .parts()
                    .filter_map(|part| part.cases.as_ref())
                    .chain([&self.whole])
                    .all(|own| own.is_possible(rows))
                && of_periods
                    .chain(self.periods.iter().flat_map(|own| [&own.shifts, &own.slopes]))
                    .all(PeriodEvidence::is_possible),
            Format,
            "its cases are not valid"
        );
        Ok(())
    }
}
