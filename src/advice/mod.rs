//! From figures to what to do: reports, the choice of a correction, and the value of decisions.

mod decisions;
mod profile;
mod report;

pub use decisions::{Comparison, DecisionTask, Policy, compare_policies};
pub use profile::{Profile, Recommendation, profile};
pub use report::{ClassReport, Report, class_report, report};
