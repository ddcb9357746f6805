//! The value of acting on predictions, and paired comparisons of ways to act.

use serde::Serialize;

use crate::data::{Data, Names, Scores, Weights};
use crate::inference::{Resampler, Resampling, sorted};
use crate::measure::Named;
use crate::numeric::{dot, quantile};
use crate::order::{sort, sort_key};
use crate::sampling::Units;
use crate::{Result, exec, limits};

options! {
    /// Acting on a case costs `cost`, and gains `benefit` if the case is an event.
    #[derive(Copy)]
    DecisionTask {
        /// The gain from acting on an event.
        benefit: f64 = 1.0,
        /// The cost of any action.
        cost: f64 = 0.0,
        /// The number of cases that a ranking acts on.
        capacity: Option<usize> = None,
        /// Or their share of all cases, rounded down.
        fraction: Option<f64> = None,
    }
}

impl DecisionTask {
    /// In the weights' own units.
    fn places(&self, cases: f64) -> Result<Option<f64>> {
        // Nudged up, since 0.29 * 100 rounds to just under 29.
        let whole = |places: f64| {
            if cases.fract() == 0.0 {
                (places * (1.0 + 4.0 * f64::EPSILON)).floor()
            } else {
                places
            }
        };
        let places = self
            .capacity
            .map(|places| places as f64)
            .or(self.fraction.map(|share| whole(share * cases)));
        ensure!(
            places.unwrap_or(0.0) <= cases,
            BadOption,
            in "capacity",
            "capacity is {}, but there are only {cases} cases",
            places.unwrap_or(0.0)
        );
        Ok(places)
    }
}

/// A way to choose the cases to act on.
#[derive(Clone, Copy, Debug)]
pub enum Policy<'a> {
    /// Every case.
    All,
    /// No case.
    None,
    /// Those whose probability is above `cost / benefit`.
    Threshold(Named<'a>),
    /// The highest scores, up to the capacity. A second score may break ties. Cases
    /// still tied at the edge share the remaining places.
    Rank(Named<'a>, Option<Named<'a>>),
}

/// One policy's results.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// The mean net gain a case.
    pub value: f64,
    /// The share of cases acted on.
    pub action_rate: f64,
    /// The paired percentile interval of the value less the reference's.
    pub interval: Option<(f64, f64)>,
}

enum Plan {
    /// The gain from each row, which is zero if it is not acted on, and the number that are.
    Fixed(Vec<f64>, f64),
    /// Rows from best to worst, each with whether it is the last of its tie.
    Ranked(Vec<(usize, bool)>, f64),
}

impl Plan {
    fn new(policy: Policy, task: &DecisionTask, gains: &[f64], weights: &[f64]) -> Result<Self> {
        let places = task.places(weights.iter().sum())?;
        let values = |(column, name): Named| {
            ensure!(
                column.len() == gains.len(),
                Shape,
                in name,
                "{name} has {} rows but the outcomes have {}",
                column.len(),
                gains.len()
            );
            column.to_finite(name)
        };
        let acts: Vec<bool> = match (policy, places) {
            (Policy::Rank(scores, tie_breaker), Some(places)) => {
                let second = tie_breaker.map(values).transpose()?;
                let key = |row, score| {
                    (!sort_key(score), second.as_ref().map_or(0, |s: &Vec<f64>| !sort_key(s[row])))
                };
                let mut rows: Vec<_> = values(scores)?
                    .into_iter()
                    .enumerate()
                    .map(|(row, score)| (key(row, score), row))
                    .collect();
                sort(&mut rows, |row| row.0)?;
                let ends_tie =
                    |index: usize| rows.get(index + 1).is_none_or(|next| next.0 != rows[index].0);
                return Ok(Self::Ranked(
                    (0..rows.len()).map(|i| (rows[i].1, ends_tie(i))).collect(),
                    places,
                ));
            }
            (Policy::Rank(..), None) => {
                refuse!(BadOption, "a rank policy needs a task with a capacity or a fraction")
            }
            (_, Some(_)) => refuse!(
                BadOption,
                "a task with a capacity or a fraction needs every policy to have the rank rule"
            ),
            (Policy::All, _) => vec![true; gains.len()],
            (Policy::None, _) => vec![false; gains.len()],
            (Policy::Threshold(named), _) => {
                let given = values(named)?;
                let mut checked = vec![0.0; given.len()];
                let scores = Scores::probabilities(&given).called(named.1);
                crate::map::apply_binary(&scores, &mut checked, |_| Ok(()))?;
                checked.iter().map(|&p| p > task.cost / task.benefit).collect()
            }
        };
        let taken = gains.iter().zip(&acts).map(|(gain, &acts)| gain * f64::from(acts)).collect();
        Ok(Self::Fixed(
            taken,
            acts.iter().zip(weights).map(|(&acts, weight)| weight * f64::from(acts)).sum(),
        ))
    }

    /// The total gain when each row stands for `counts` cases, with `growth` times the capacity.
    fn gain(&self, gains: &[f64], counts: &[f64], growth: f64) -> f64 {
        let (rows, mut places) = match self {
            Self::Fixed(taken, _) => return dot(taken, counts),
            Self::Ranked(rows, places) => (rows, *places * growth),
        };
        let (mut total, mut tie_cases, mut tie_gain) = (0.0, 0.0, 0.0);
        for &(row, ends_tie) in rows {
            (tie_cases, tie_gain) = (tie_cases + counts[row], tie_gain + counts[row] * gains[row]);
            if ends_tie && tie_cases > places {
                return total + tie_gain * (places / tie_cases);
            } else if ends_tie {
                (total, places, tie_cases, tie_gain) =
                    (total + tie_gain, places - tie_cases, 0.0, 0.0);
            }
        }
        total
    }
}

/// Values each policy on the same cases. With `resampling`, it also gives an interval for each
/// one's lead over `policies[reference]`, filling the capacity anew in every resample.
pub fn compare_policies(
    (outcomes, labels): Named,
    weights: Option<Weights>,
    clusters: Option<&[u32]>,
    task: DecisionTask,
    policies: &[Policy],
    reference: usize,
    resampling: Option<Resampling>,
) -> Result<Vec<Comparison>> {
    resampling.map_or(Ok(()), |resampling| resampling.check(limits::RESAMPLES))?;
    ensure!(reference < policies.len(), BadOption, in "reference", "reference must be one of the policies");
    let cases = outcomes.len();
    ensure!(cases > 0, Shape, in labels, "{labels} is empty; give at least one row");
    exec::require_memory(cases, 80 + 64 * policies.len())?;
    let halves = vec![0.5; cases];
    let scores = Scores::probabilities(&halves).named(Names {
        labels,
        weights: "sample_weight",
        clusters: "groups",
        ..Names::default()
    });
    let data = Data::new(scores, outcomes)?.weighted(weights)?;
    let data = clusters.map_or(Ok(data), |clusters| data.clustered(clusters))?;
    let weights = Vec::from_iter((0..cases).map(|row| data.info.weights.as_given(row)));
    let (size, mut known) =
        (weights.iter().sum::<f64>(), data.forecasts()?.to_rows()?.y.into_iter());
    let outcomes = Vec::from_iter((0..cases).map(|row| {
        if data.info.weights.get(row) > 0.0 { known.next().unwrap_or(0.0) } else { 0.0 }
    }));
    let gains: Vec<f64> = outcomes.iter().map(|y| task.benefit * y - task.cost).collect();
    let plans: Vec<Plan> = policies
        .iter()
        .map(|&policy| Plan::new(policy, &task, &gains, &weights))
        .collect::<Result<_>>()?;
    let values = |counts: &[f64]| {
        let total = counts.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        plans.iter().map(|plan| plan.gain(&gains, counts, total / size) / total).collect::<Vec<_>>()
    };

    let mut intervals = vec![None; plans.len()];
    if let Some(resampling) = resampling {
        data.info.weights.require_known_cases("an interval")?;
        let units = Units::of(&data.info, data.scores.names, 0..cases)?;
        // On the scale of the cases, so that no resample's total overflows.
        let scaled = Vec::from_iter((0..cases).map(|row| data.info.weights.get(row)));
        let law = Resampler::new(&scaled, &units);
        let draws = resampling.run(cases, |stream, counts| {
            law.draw(stream, counts)?;
            Ok(values(counts))
        })?;
        for (policy, interval) in intervals.iter_mut().enumerate() {
            let leads =
                sorted(draws.iter().map(|values| values[policy] - values[reference]).collect());
            *interval = Some(resampling.tails().map(|share| quantile(&leads, share)).into());
        }
    }
    let results =
        plans.iter().zip(values(&weights)).zip(intervals).map(|((plan, value), interval)| {
            let (Plan::Fixed(_, actions) | Plan::Ranked(_, actions)) = plan;
            Comparison { value: value + 0.0, action_rate: actions / size, interval }
        });
    Ok(results.collect())
}
