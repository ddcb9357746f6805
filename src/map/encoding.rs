//! How a feature's values become small numbers.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::single_rounding;
use crate::data::{Column, Level, Values};
use crate::{Result, exec};

/// A value's bin is its code, up to this one. It holds the unseen value and the rarest levels.
pub(crate) const OTHER_BIN: u8 = 63;

/// A feature's name, and the code of each of its values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Encoding {
    pub name: String,
    /// For numbers: a value's code is the number of these under it. Missing is the next code.
    pub edges: Option<Vec<f64>>,
    /// For categories: the levels, commonest first. For numbers: missing, if the fit saw that.
    /// Any other value has the last code.
    pub levels: Vec<Level>,
    /// For numbers: those outside it have the last code, as the days after a fit's last do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
    #[serde(skip)]
    index: OnceLock<HashMap<Level, u32>>,
}

impl Encoding {
    /// At most `bins` ranges. NaN is missing.
    pub(crate) fn of_numbers(name: &str, mut values: Vec<f64>, bins: usize) -> Self {
        let count = values.len();
        values.retain(|value| !value.is_nan());
        let levels = if values.len() < count { vec![Level::Missing] } else { Vec::new() };
        values.iter_mut().for_each(|value| *value = value.clamp(-1e300, 1e300));
        values.sort_unstable_by_key(|&value| crate::order::sort_key(value));
        let edges = super::ranges::cut(&values, bins);
        Self { name: name.into(), edges: Some(edges), levels, range: None, index: OnceLock::new() }
    }

    /// The same, where numbers past those that have cases are unseen.
    pub(crate) fn within_seen(self, values: &Values, cases: impl Fn(usize) -> f64) -> Self {
        let Values::Numbers(numbers) = values else { return self };
        let column = numbers.view();
        let seen = (0..column.len()).filter(|&row| cases(row) > 0.0).map(|row| column.get(row));
        let [low, high] = seen
            .fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)]);
        let range = [low - single_rounding(low), high + single_rounding(high)];
        Self {
            range: (low <= high && range.iter().all(|end| end.abs() < 1e300)).then_some(range),
            ..self
        }
    }

    /// Each level that is a fraction as the other precision gives it, with its code.
    pub(super) fn twins(&self) -> impl Iterator<Item = (Level, u32)> {
        let known = std::collections::HashSet::<_>::from_iter(&self.levels);
        let twin = move |(level, code): (&Level, u32)| {
            let number = level.number().filter(|number| number.fract() != 0.0)?;
            let single = number as f32;
            // From single precision, the way back is the shortest decimal that gives it.
            let other = if f64::from(single) == number {
                single.to_string().parse().ok()?
            } else {
                single.into()
            };
            Some((Level::of(other), code)).filter(|twin| !known.contains(&twin.0))
        };
        self.levels.iter().zip(0..).filter_map(twin)
    }

    /// From the rows for which `cases` is above zero. A level with under `least` cases is left out.
    pub(crate) fn of(
        name: &str,
        values: &Values,
        cases: impl Fn(usize) -> f64,
        bins: usize,
        least: f64,
    ) -> Result<Self> {
        let (given, codes) = match values {
            Values::Levels { levels, codes } => (levels, codes),
            Values::Numbers(numbers) => {
                let column = numbers.view();
                exec::require_memory(column.len(), 16)?;
                let kept = (0..column.len()).filter(|&row| cases(row) > 0.0);
                return Ok(Self::of_numbers(name, kept.map(|row| column.get(row)).collect(), bins));
            }
        };
        let (mut totals, mut merged) = (vec![0.0; given.len()], HashMap::<_, f64>::new());
        codes.iter().enumerate().for_each(|(row, &code)| totals[code as usize] += cases(row));
        given
            .iter()
            .zip(totals)
            .for_each(|(level, total)| *merged.entry(level).or_default() += total);
        let mut common = Vec::from_iter(merged.into_iter().filter(|entry| entry.1 >= least));
        common.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.key().cmp(&b.0.key())));
        let levels = common.into_iter().map(|entry| entry.0.clone()).collect();
        Ok(Self { name: name.into(), edges: None, levels, range: None, index: OnceLock::new() })
    }

    /// How many codes are ordered ranges.
    pub(crate) fn ranges(&self) -> usize {
        self.edges.as_ref().map_or(0, |edges| edges.len() + 1)
    }

    /// The last code, which values that the fit did not see have.
    pub(crate) fn unseen(&self) -> u32 {
        (self.ranges() + self.levels.len()) as u32
    }

    #[inline(always)]
    pub(crate) fn bin(&self, code: u32) -> u8 {
        if code == self.unseen() { OTHER_BIN } else { code.min(OTHER_BIN.into()) as u8 }
    }

    pub(crate) fn code_numbers(&self, numbers: &[f64], out: &mut [u32]) {
        let edges = self.edges.as_deref().unwrap_or_default();
        let ([low, high], unseen) =
            (self.range.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]), self.unseen());
        vectorized!(_ => for (code, &number) in out.iter_mut().zip(numbers) {
            let below = edges.iter().map(|&edge| u64::from(edge < number)).sum::<u64>() as u32;
            let inside = if number < low || number > high { unseen } else { below };
            *code = if number.is_nan() { edges.len() as u32 + 1 } else { inside };
        });
    }

    /// The code of one value.
    pub(crate) fn code(&self, level: &Level) -> Result<u32> {
        if self.edges.is_some() {
            let Some(number) = level.number() else {
                refuse!(
                    Unsuitable,
                    "the feature {:?} holds the text {:?}, but in the fit it held numbers",
                    self.name,
                    level.key().2
                );
            };
            let mut code = [0];
            self.code_numbers(&[number], &mut code);
            return Ok(code[0]);
        }
        let index = self
            .index
            .get_or_init(|| self.twins().chain(self.levels.iter().cloned().zip(0..)).collect());
        if let Some(&code) = index.get(level) {
            return Ok(code);
        }
        // Codes read as text, or the reverse, would all pass for unseen levels.
        let present = |level: &&Level| **level != Level::Missing;
        let mut known = self.levels.iter().filter(present).peekable();
        ensure!(
            !present(&level)
                || known.peek().is_none()
                || known.any(|known| known.number().is_some() == level.number().is_some()),
            Unsuitable,
            "the feature {:?} held {} in the fit, but does not now; convert it",
            self.name,
            if level.number().is_some() { "text" } else { "numbers" }
        );
        Ok(self.unseen())
    }

    pub(crate) fn reader<'a>(&'a self, values: &'a Values) -> Result<Reader<'a>> {
        if let (Values::Numbers(numbers), Some(_)) = (values, &self.edges) {
            return Ok(Reader::Numbers(self, numbers.view()));
        }
        let (levels, codes) = values.as_levels(&self.name)?;
        Ok(Reader::Levels(
            levels.iter().map(|level| self.code(level)).collect::<Result<_>>()?,
            codes,
        ))
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_valid = |edges: &Vec<f64>| {
            edges.is_sorted_by(|a, b| a < b)
                && edges.len() + 2 <= OTHER_BIN.into()
                && self
                    .range
                    .is_none_or(|[low, high]| [&[low], &edges[..], &[high]].concat().is_sorted())
                && matches!(self.levels[..], [] | [Level::Missing])
        };
        ensure!(
            self.edges.as_ref().is_none_or(is_valid),
            Format,
            "the edges of {:?} are not valid",
            self.name
        );
        Ok(())
    }
}

/// A column, ready to give its codes.
pub(crate) enum Reader<'a> {
    Numbers(&'a Encoding, Column<'a>),
    /// The code of each given level, and each row's given level.
    Levels(Vec<u32>, Cow<'a, [u32]>),
}

impl Reader<'_> {
    pub fn read(&self, rows: Range<usize>, out: &mut [u32]) {
        match self {
            Self::Numbers(encoding, column) => {
                for (rows, out) in exec::chunks(rows, 64).zip(out.chunks_mut(64)) {
                    encoding.code_numbers(column.read(rows, &mut [0.0; 64]), out);
                }
            }
            Self::Levels(table, codes) => {
                out.iter_mut()
                    .zip(&codes[rows])
                    .for_each(|(code, &given)| *code = table[given as usize]);
            }
        }
    }

    pub fn all(&self, rows: usize) -> Result<Vec<u32>> {
        exec::require_memory(rows, 4)?;
        let mut codes = vec![0; rows];
        self.read(0..rows, &mut codes);
        Ok(codes)
    }
}
