//! What else is known of each row: named columns of numbers and of categories.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::Column;
use crate::numeric::hash;
use crate::{Result, exec, limits};

/// One value of a category. A flag is the same level as the number 0 or 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
#[allow(missing_docs, reason = "each is what it is called")]
pub enum Level {
    Missing,
    Flag(bool),
    Whole(i64),
    Fraction(f64),
    Text(String),
}

impl Level {
    /// A number as a level. NaN is missing.
    pub fn of(number: f64) -> Self {
        match number {
            _ if number.is_nan() => Self::Missing,
            _ if number.fract() == 0.0 && number.abs() < 9e18 => Self::Whole(number as i64),
            _ => Self::Fraction(number.clamp(f64::MIN, f64::MAX)),
        }
    }

    /// What it is compared and ordered by.
    pub(crate) fn key(&self) -> (u8, i64, &str) {
        match self {
            Self::Flag(flag) => (0, i64::from(*flag), ""),
            Self::Whole(number) => (0, *number, ""),
            Self::Fraction(number) => (1, number.to_bits() as i64, ""),
            Self::Text(text) => (2, 0, text),
            Self::Missing => (3, 0, ""),
        }
    }

    /// NaN if it is missing, and `None` for text.
    pub(crate) fn number(&self) -> Option<f64> {
        match *self {
            Self::Missing => Some(f64::NAN),
            Self::Flag(flag) => Some(flag.into()),
            Self::Whole(number) => Some(number as f64),
            Self::Fraction(number) => Some(number),
            Self::Text(_) => None,
        }
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Level {}

impl Hash for Level {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl From<&str> for Level {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Levels, and each row's index among them.
type Coded<'a> = (Cow<'a, [Level]>, Cow<'a, [u32]>);

/// A column of numbers: the caller's own, or a copy of some of its rows.
#[derive(Clone, Debug)]
pub(crate) enum Numbers<'a> {
    Borrowed(Column<'a>),
    Owned(Vec<f64>),
}

impl Numbers<'_> {
    pub fn view(&self) -> Column<'_> {
        match self {
            Self::Borrowed(column) => *column,
            Self::Owned(values) => values.into(),
        }
    }
}

/// One column's values.
#[derive(Clone, Debug)]
pub(crate) enum Values<'a> {
    Numbers(Numbers<'a>),
    Levels { levels: Vec<Level>, codes: Cow<'a, [u32]> },
}

impl Values<'_> {
    fn len(&self) -> usize {
        match self {
            Self::Numbers(numbers) => numbers.view().len(),
            Self::Levels { codes, .. } => codes.len(),
        }
    }

    /// As levels, and each row's index among them.
    pub fn as_levels(&self, name: &str) -> Result<Coded<'_>> {
        let column = match self {
            Self::Levels { levels, codes } => return Ok((levels.into(), Cow::Borrowed(codes))),
            Self::Numbers(numbers) => numbers.view(),
        };
        exec::require_memory(column.len(), 4)?;
        let (mut levels, mut known, mut small) = (Vec::new(), HashMap::new(), [u32::MAX; 1024]);
        let mut codes = Vec::with_capacity(column.len());
        let mut buffer = [0.0; super::BLOCK];
        for rows in exec::chunks(0..column.len(), super::BLOCK) {
            for &number in column.read(rows, &mut buffer) {
                let code = match small
                    .get_mut(number as usize)
                    .filter(|_| f64::from(number as u32) == number)
                {
                    Some(code) => code,
                    None => known.entry(Level::of(number)).or_insert(u32::MAX),
                };
                if *code == u32::MAX {
                    *code = levels.len() as u32;
                    levels.push(Level::of(number));
                }
                codes.push(*code);
            }
            check_levels(name, levels.len())?;
        }
        Ok((levels.into(), codes.into()))
    }

    /// A number for each row that depends on its value alone.
    pub fn hashes(&self) -> Box<dyn Fn(usize) -> u64 + Sync + '_> {
        let of_number =
            |number: f64| if number.is_nan() { 1 } else { (number as f32 + 0.0).to_bits().into() };
        match self {
            Self::Numbers(numbers) => {
                let column = numbers.view();
                Box::new(move |row| of_number(column.get(row)))
            }
            Self::Levels { levels, codes } => {
                let of_text = |level: &Level| {
                    level.key().2.bytes().fold(0, |state, byte| hash(state, byte.into()))
                };
                let each = Vec::from_iter(
                    levels
                        .iter()
                        .map(|level| level.number().map_or_else(|| of_text(level), of_number)),
                );
                Box::new(move |row| each[codes[row] as usize])
            }
        }
    }
}

fn check_levels(name: &str, count: usize) -> Result<()> {
    if count > limits::LEVELS {
        limits::check(
            &format!("the number of levels of the feature {name:?}"),
            count,
            0,
            limits::LEVELS,
        )?;
    }
    Ok(())
}

/// Named columns with a value for each row. Their order does not matter.
///
/// ```
/// let countries = vec!["BR".into(), "US".into()];
/// let features = calibre::Features::default()
///     .numbers("age", &[31.0, f64::NAN, 70.0])?
///     .categories("country", countries, &[0, 1, 0][..])?;
/// # Ok::<(), calibre::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Features<'a> {
    /// In the order of their names.
    pub(crate) columns: Vec<(Cow<'a, str>, Values<'a>)>,
}

impl<'a> Features<'a> {
    /// Adds ordered numbers. NaN is missing.
    pub fn numbers(
        self,
        name: impl Into<Cow<'a, str>>,
        values: impl Into<Column<'a>>,
    ) -> Result<Self> {
        self.with(name.into(), Values::Numbers(Numbers::Borrowed(values.into())))
    }

    /// Adds numbers that only name categories.
    pub fn coded(
        self,
        name: impl Into<Cow<'a, str>>,
        values: impl Into<Column<'a>>,
    ) -> Result<Self> {
        let (name, values) = (name.into(), Values::Numbers(Numbers::Borrowed(values.into())));
        let (levels, codes) = values.as_levels(&name)?;
        self.categories(name, levels.into_owned(), codes.into_owned())
    }

    /// Adds categories: each row's index among `levels`.
    pub fn categories(
        self,
        name: impl Into<Cow<'a, str>>,
        levels: Vec<Level>,
        codes: impl Into<Cow<'a, [u32]>>,
    ) -> Result<Self> {
        let (name, codes) = (name.into(), codes.into());
        check_levels(&name, levels.len())?;
        ensure!(
            codes.iter().max().is_none_or(|&code| (code as usize) < levels.len()),
            Shape,
            "the feature {name:?} has a code without a level"
        );
        self.with(name, Values::Levels { levels, codes })
    }

    fn with(mut self, name: Cow<'a, str>, values: Values<'a>) -> Result<Self> {
        limits::check("the number of features", self.columns.len() + 1, 1, limits::FEATURES)?;
        let Err(place) = self.columns.binary_search_by(|column| column.0.cmp(&name)) else {
            refuse!(Shape, "two features are named {name:?}; make the names distinct");
        };
        self.columns.insert(place, (name, values));
        Ok(self)
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Values<'a>> {
        match self.columns.binary_search_by(|column| (*column.0).cmp(name)) {
            Ok(place) => Ok(&self.columns[place].1),
            Err(_) => refuse!(
                Shape,
                "features has no column {name:?}, which the fit had; add it, or restore its name"
            ),
        }
    }

    pub(crate) fn require_rows(&self, rows: usize) -> Result<()> {
        for (name, values) in &self.columns {
            ensure!(
                values.len() == rows,
                Shape,
                "the feature {name:?} has {} rows, but the scores have {rows}",
                values.len()
            );
        }
        Ok(())
    }

    /// A copy of the given rows.
    pub(super) fn take(&self, rows: &[usize]) -> Result<Features<'static>> {
        exec::require_memory(rows.len(), 8 * self.columns.len())?;
        let columns = self.columns.iter().map(|(name, values)| {
            let taken = match values {
                Values::Numbers(numbers) => {
                    Values::Numbers(Numbers::Owned(numbers.view().gather(rows)))
                }
                Values::Levels { levels, codes } => {
                    let codes = rows.iter().map(|&row| codes[row]).collect();
                    Values::Levels { levels: levels.clone(), codes }
                }
            };
            (name.to_string().into(), taken)
        });
        Ok(Features { columns: columns.collect() })
    }

    /// A number for each row that depends on its values alone.
    pub(crate) fn hashes(&self, rows: usize) -> Result<Vec<u64>> {
        self.require_rows(rows)?;
        let columns = Vec::from_iter(self.columns.iter().map(|column| column.1.hashes()));
        exec::from_fn(rows, |row| columns.iter().fold(0, |state, column| hash(state, column(row))))
    }
}
