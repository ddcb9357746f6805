//! The one error type of the crate.

use std::fmt;
use std::path::PathBuf;

/// Why a call gave no result.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// One entry of an array breaks a rule.
    BadValue {
        /// What the array is called.
        argument: String,
        /// The entry's row, and in a matrix its column.
        position: Vec<usize>,
        /// The entry.
        value: f64,
        /// The rule.
        rule: Box<Cause>,
    },
    /// The arrays' shapes do not fit the call, or each other.
    Shape(Cause),
    /// An option is out of its range, or does not go with another.
    BadOption(Cause),
    /// Each value is valid, but together they are ambiguous or cannot answer the question.
    Unsuitable(Cause),
    /// A size is outside its [limits](crate::limits).
    Limit {
        /// What the size is of.
        name: String,
        /// The size.
        value: usize,
        /// The sizes that are allowed.
        allowed: std::ops::RangeInclusive<usize>,
    },
    /// A saved form is damaged, or from a newer release.
    Format(Cause),
    /// A solver ran out of steps.
    NotConverged(Cause),
    /// The system has too little memory left for the call.
    OutOfMemory {
        /// What was asked for.
        bytes: usize,
    },
    /// A file could not be read or written.
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        source: std::io::Error,
    },
    /// The watcher given to [`watched`](crate::watched) asked to stop.
    Interrupted,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// What is wrong, and the declaration that may put it right.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cause {
    /// In words.
    pub text: String,
    /// Kept apart from the text, since each language spells it in its own way.
    pub remedy: Option<Remedy>,
    /// The argument at fault, if it is a single one.
    pub argument: Option<String>,
    /// Its row at fault, if it is a single one.
    pub row: Option<usize>,
}

/// A way to say what the data means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// The scores may be logits.
    DeclareLogits,
    /// The scores are probabilities.
    DeclareProbabilities,
    /// The scores may be percentages.
    DivideByHundred,
    /// The scores may be the logarithms of probabilities.
    Exponentiate,
    /// Several labels of a row can hold at once.
    DeclareMultiLabel,
    /// The weights are counts, or sampling weights.
    DeclareWeights,
    /// Which of two labels is the event.
    NameTheEvent,
    /// Which label each column is for.
    NameTheClasses,
    /// A binary call has to take the classes one at a time.
    SliceByClass,
}

impl Remedy {
    fn in_rust(self) -> &'static str {
        match self {
            Self::DeclareLogits => "for logits or margins, use Scores::logits",
            Self::DeclareProbabilities => "use Scores::probabilities",
            Self::DivideByHundred => "for percentages, divide them by 100",
            Self::Exponentiate => {
                "for log probabilities pass their exponential, and use Scores::logits only for log odds"
            }
            Self::DeclareMultiLabel => {
                "for independent labels, use Data::multi_label with By::Class or methods::PerLabel"
            }
            Self::DeclareWeights => "declare them as Weights::counts or Weights::sampling",
            Self::NameTheEvent => "give other labels as bools",
            Self::NameTheClasses => "give each label as the number of its column",
            Self::SliceByClass => "for classes, use Data::map_slices or methods::PerClass",
        }
    }
}

impl Cause {
    pub(crate) fn new(text: impl Into<String>, remedy: Option<Remedy>) -> Self {
        Self { text: text.into(), remedy, argument: None, row: None }
    }

    pub(crate) fn about(self, argument: &str, row: Option<usize>) -> Self {
        Self { argument: Some(argument.into()), row, ..self }
    }
}

impl Error {
    /// Of one column's value, as a position in the whole matrix.
    pub(crate) fn in_column(mut self, column: usize) -> Self {
        if let Self::BadValue { position, .. } = &mut self {
            position.push(column);
        }
        self
    }

    /// Of an entry in a matrix that was read row after row, as its row and its column.
    pub(crate) fn in_matrix(mut self, columns: usize) -> Self {
        if let Self::BadValue { position, .. } = &mut self {
            *position = vec![position[0] / columns, position[0] % columns];
        }
        self
    }

    pub(crate) fn bad_value(argument: &str, position: &[usize], value: f64, rule: Cause) -> Self {
        Self::BadValue {
            argument: argument.into(),
            position: position.into(),
            value,
            rule: rule.into(),
        }
    }

    pub(crate) fn not_finite(argument: &str, position: &[usize], value: f64) -> Self {
        let rule = "values must be finite and not missing; drop or fill in that row";
        Self::bad_value(argument, position, value, Cause::new(rule, None))
    }

    /// The argument at fault and the position in it, as far as they are known.
    pub fn location(&self) -> (Option<&str>, Vec<usize>) {
        match self {
            Self::BadValue { argument, position, .. } => (Some(argument), position.clone()),
            Self::Shape(cause) | Self::BadOption(cause) | Self::Unsuitable(cause) => {
                (cause.argument.as_deref(), Vec::from_iter(cause.row))
            }
            // Other limits are on a size that is described in words.
            Self::Limit { name, .. } if !name.contains(' ') => (Some(name), Vec::new()),
            _ => (None, Vec::new()),
        }
    }

    /// The message, with `spell` to put a remedy into words.
    pub fn describe(&self, spell: impl Fn(Remedy) -> &'static str) -> String {
        let told = |Cause { text, remedy, .. }: &Cause| match remedy {
            Some(remedy) => format!("{text}; {}", spell(*remedy)),
            None => text.clone(),
        };
        match self {
            Self::BadValue { argument, position, value, rule } => {
                let place =
                    if position.is_empty() { String::new() } else { format!("{position:?}") };
                let value = format!("{value:?}").to_lowercase();
                format!("{argument}{place} is {}, but {}", value.trim_end_matches(".0"), told(rule))
            }
            Self::Shape(cause)
            | Self::BadOption(cause)
            | Self::Unsuitable(cause)
            | Self::NotConverged(cause)
            | Self::Format(cause) => told(cause),
            Self::Limit { name, value, allowed } => format!(
                "{name} must be at least {} and at most the limit of {}, got {value}",
                allowed.start(),
                allowed.end()
            ),
            Self::OutOfMemory { bytes } => {
                format!("cannot allocate {} MiB", bytes.div_ceil(1 << 20))
            }
            Self::Io { path, source } => format!("{}: {source}", path.display()),
            Self::Interrupted => "interrupted".into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.describe(Remedy::in_rust))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Self::Io { source, .. } = self { Some(source) } else { None }
    }
}

/// A [`Cause`] with a formatted text: `cause!("...")`, or `cause!(DeclareLogits, "...")`.
/// Either may start with the argument at fault: `in name,` or `in name => row,`.
macro_rules! cause {
    (in $argument:expr $(=> $row:expr)?, $($rest:tt)+) => {
        cause!($($rest)+).about($argument, None$(.or(Some($row)))?)
    };
    ($remedy:ident, $($text:tt)+) => {
        $crate::Cause::new(format!($($text)+), Some($crate::Remedy::$remedy))
    };
    ($($text:tt)+) => {
        $crate::Cause::new(format!($($text)+), Option::None)
    };
}

/// Returns the named kind of [`Error`], with the arguments of `cause!`.
macro_rules! refuse {
    ($kind:ident, $($cause:tt)+) => {
        return Err($crate::Error::$kind(cause!($($cause)+)))
    };
}

/// Refuses unless the condition holds, so a comparison with NaN refuses too.
macro_rules! ensure {
    ($condition:expr, $($refusal:tt)+) => {
        match $condition {
            true => {}
            false => refuse!($($refusal)+),
        }
    };
}
