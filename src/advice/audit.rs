//! The segments in which forecasts are wrong.

use serde::{Deserialize, Serialize};

use super::search::{Space, Span};
use crate::data::{
    By, Data, Design, Features, Forecasts, Level, RowInfo, Rows, Values, WeightKind,
};
use crate::inference::statistics::{ObservedExpected, Slice};
use crate::inference::{Deviate, Estimate, Selection, excess_of_events};
use crate::map::Encoding;
use crate::numeric::tails::ln_normal_tails;
use crate::order::Tie;
use crate::sampling::{Cases, Units};
use crate::{Result, exec};

/// The most ranges that a number is cut into.
const RANGES: usize = 32;
const MOST_SEGMENTS: usize = 10;

/// What a row's value in one column must be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    /// This level, which may be the missing one.
    Is(Level),
    /// Above the first number and at most the second, where they are given.
    Between(Option<f64>, Option<f64>),
}

/// A requirement on a feature, or without a name on the forecast itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Condition {
    /// The feature's name.
    pub feature: Option<String>,
    /// What it must be.
    pub requirement: Requirement,
}

impl Condition {
    /// The condition that a column's code lies from `first` to `last`.
    pub fn of_codes(encoding: &Encoding, first: u32, last: u32) -> Self {
        let (first, last, edges) =
            (first as usize, last as usize, encoding.edges.as_deref().unwrap_or_default());
        let requirement = match first.checked_sub(encoding.ranges()) {
            Some(level) => {
                Requirement::Is(encoding.levels.get(level).cloned().unwrap_or(Level::Missing))
            }
            None => Requirement::Between(
                first.checked_sub(1).map(|edge| edges[edge]),
                edges.get(last).copied(),
            ),
        };
        Self { feature: Some(encoding.name.clone()), requirement }
    }

    /// Which rows meet it. A condition on the forecast reads the feature with the empty name.
    pub fn mask(&self, features: &Features) -> Result<Vec<bool>> {
        let name = self.feature.as_deref().unwrap_or_default();
        let is_within = |number: f64| match self.requirement {
            Requirement::Is(ref level) => *level == Level::of(number),
            Requirement::Between(low, high) => {
                !number.is_nan()
                    && low.is_none_or(|low| number > low)
                    && high.is_none_or(|high| number <= high)
            }
        };
        Ok(match features.get(name)? {
            Values::Numbers(numbers) => {
                let column = numbers.view();
                (0..column.len()).map(|row| is_within(column.get(row))).collect()
            }
            Values::Levels { levels, codes } => {
                let meets = |level: &Level| match &self.requirement {
                    Requirement::Is(wanted) => wanted == level,
                    Requirement::Between(..) => level.number().is_some_and(is_within),
                };
                let each = Vec::from_iter(levels.iter().map(meets));
                codes.iter().map(|&code| each[code as usize]).collect()
            }
        })
    }
}

/// Rows whose forecasts are off.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Segment {
    /// What its rows have in common. With none, it is every row.
    pub conditions: Vec<Condition>,
    /// Its observed cases.
    pub n: f64,
    /// Its events, in the units of the weights.
    pub observed: f64,
    /// The sum of its forecasts.
    pub expected: f64,
    /// Their ratio. The 95% interval does not allow for the search.
    pub observed_expected: Estimate,
    /// Adjusted for the search.
    pub p_value: f64,
}

/// What an audit found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Audit {
    /// For the hypothesis that every segment is calibrated.
    pub p_value: f64,
    /// Those under `alpha`, worst first. Each is so without the rows of those before it, too.
    pub segments: Vec<Segment>,
}

/// Searches levels, ranges, and conjunctions of up to three, for segments that are miscalibrated.
///
/// The data must have features. With more than two classes it audits `class` against the rest, or else the top label.
pub fn audit_segments(data: &Data, class: Option<usize>, alpha: f64) -> Result<Audit> {
    ensure!(
        alpha > 0.0 && alpha <= 1.0,
        BadOption,
        in "alpha",
        "alpha must be above 0 and at most 1, got {alpha}"
    );
    ensure!(
        class.is_none_or(|class| class < data.scores.classes()),
        BadOption,
        "there is no such class"
    );
    let features = data.features()?;
    data.info.weights.require_known_cases("an audit")?;
    exec::require_memory(data.len(), 160 + 4 * features.columns.len())?;
    let data = &data.without_features();
    on_audited(data, class, |sample| audit(sample, features, alpha))
}

pub(crate) fn on_audited<T: Send>(
    data: &Data,
    class: Option<usize>,
    task: impl Fn(&Forecasts) -> Result<T> + Sync,
) -> Result<T> {
    let found = data.map_slices(class.map_or(By::Whole, |_| By::Class), |slice, sample| {
        class.is_none_or(|class| class == slice).then(|| task(sample)).transpose()
    })?;
    Ok(found.into_iter().flatten().next().expect("one slice was asked for"))
}

/// The log of the two-sided p-value of the excess of events in some rows, and whether there is an excess.
fn test_rows(cases: &Cases, selection: &Selection, rows: &[u32]) -> Result<(f64, bool)> {
    let own = cases.take(rows.iter().map(|&row| row as usize))?;
    if own.units.are_cases() {
        let z = excess_of_events(&own.rows).z;
        return Ok((ln_normal_tails(z.clamp(-1e6, 1e6)), z > 0.0));
    }
    let deviate = Deviate::of(&own, selection, |_| 1.0);
    // Rows of a single cluster are no evidence.
    Ok(if deviate.t.is_nan() {
        (0.0, false)
    } else {
        (deviate.ln_far_p_value(&own, selection), deviate.t > 0.0)
    })
}

fn audit(sample: &Forecasts, features: &Features, alpha: f64) -> Result<Audit> {
    let (all, total) = (sample.to_rows()?, sample.len());
    let is_kept = |row: usize| sample.info.weights.get(row) > 0.0;
    let columns =
        exec::map(&features.columns, 16 * total * features.columns.len(), |(name, values)| {
            let encoding = Encoding::of(name, values, |row| f64::from(is_kept(row)), RANGES, 1.0)?;
            let (mut codes, mut rows) = (encoding.reader(values)?.all(total)?, 0..);
            codes.retain(|_| rows.next().is_some_and(is_kept));
            Ok((encoding, codes))
        })?;
    let (mut encodings, mut codes): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    encodings.push(Encoding::of_numbers("", all.x.clone(), RANGES));
    codes.push(vec![0; all.x.len()]);
    encodings[features.columns.len()].code_numbers(&all.x, &mut codes[features.columns.len()]);

    let rows = (0..all.x.len()).map(|row| Tie {
        score: all.x[row],
        weight: all.w[row],
        events: all.w[row] * all.y[row],
        rows: 1.0,
    });
    let cases = Cases {
        rows: rows.collect(),
        units: Units::of_weighted(&sample.info, sample.scores.names, total)?,
    };
    let (tested, selection) = Selection::own(sample)?.unweighted(&cases);
    // The search only ranks segments, so one design effect for all rows will do.
    let inflation = match tested.units.are_cases() {
        true => 1.0,
        false => {
            let totals = tested.units.totals(tested.rows.iter().map(Tie::excess));
            crate::numeric::dot(&totals, &totals) / tested.total(Tie::variance).max(1e-300)
        }
    };
    let terms = tested.rows.iter().map(|row| [row.excess(), inflation * row.variance()]).collect();
    let space = Space { encodings: &encodings, codes: &codes, terms };
    let mut candidates = space.search()?;
    candidates.sort_by(|a, b| a.spans.cmp(&b.spans));
    candidates.dedup_by(|a, b| a.spans == b.spans);
    // Rough merits spare the exact test of those that are far from the best and from `alpha`.
    let bar =
        candidates.iter().map(|one| one.merit).fold(f64::MIN, f64::max).min(-alpha.ln()) - 8.0;
    candidates.retain(|one| one.merit >= bar || one.spans.is_empty());
    let adjusted = |spans: &[Span], rows: &[u32]| {
        test_rows(&tested, &selection, rows)
            .map(|(ln_p, is_low)| (ln_p + space.cost(spans), is_low))
    };
    let mut judged = exec::map(candidates, 200 * total, |one| {
        let (ln_p, is_low) = adjusted(&one.spans, &space.rows(&one.spans))?;
        Ok((ln_p, is_low, one.spans))
    })?;
    judged.sort_by(|a, b| (a.0 as f32).total_cmp(&(b.0 as f32)));

    let (mut segments, mut is_explained) = (Vec::new(), [vec![false; total], vec![false; total]]);
    for (ln_p, is_low, spans) in judged.iter().filter(|one| one.0 < alpha.ln()) {
        let (rows, is_explained) = (space.rows(spans), &mut is_explained[usize::from(*is_low)]);
        let fresh = Vec::from_iter(rows.iter().copied().filter(|&row| !is_explained[row as usize]));
        let is_new = |(ln_p, side): (f64, bool)| side == *is_low && ln_p < alpha.ln();
        if segments.len() == MOST_SEGMENTS
            || 2 * fresh.len() < rows.len()
            || !is_new(adjusted(spans, &fresh)?)
        {
            continue;
        }
        fresh.iter().for_each(|&row| is_explained[row as usize] = true);
        let (own, unit) =
            (cases.take(rows.iter().map(|&row| row as usize))?, sample.info.weights.unit);
        let condition = |span: &Span| {
            let condition = Condition::of_codes(&encodings[span.column], span.first, span.last);
            Condition {
                feature: condition.feature.filter(|_| span.column < features.columns.len()),
                ..condition
            }
        };
        segments.push(Segment {
            conditions: spans.iter().map(condition).collect(),
            n: if sample.info.weights.kind == WeightKind::Counts {
                own.total(|row| row.weight)
            } else {
                rows.len() as f64
            },
            observed: unit * own.total(|row| row.events),
            expected: unit * own.total(|row| row.weight * row.score),
            observed_expected: ratio_among(sample, &all, &rows)?,
            p_value: ln_p.exp(),
        });
    }
    let p_value = if cases.units.is_one_cluster() { f64::NAN } else { judged[0].0.exp().min(1.0) };
    Ok(Audit { p_value, segments })
}

/// Observed over expected events among some of the weighted rows, `all`, with a 95% interval.
fn ratio_among(sample: &Forecasts, all: &Rows, rows: &[u32]) -> Result<Estimate> {
    let (kept, design) = (sample.kept_rows()?, Design::of(&sample.info, sample.scores.names)?);
    let info = sample.info.take(&Vec::from_iter(rows.iter().map(|&row| kept[row as usize])))?;
    let [x, y] =
        [&all.x, &all.y].map(|list| Vec::from_iter(rows.iter().map(|&row| list[row as usize])));
    let info = RowInfo { whole: Some(&design), ..info.view(0..rows.len())? };
    let own = Forecasts::of_checked(&x, &y, info);
    Ok(Slice::new(&own, None, false)?.evaluate(&ObservedExpected {})?.at(0.95))
}
