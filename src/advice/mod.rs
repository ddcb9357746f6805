//! From figures to what to do: reports, the choice of a correction, and the value of decisions.

mod comparison;
mod decisions;
mod net_benefit;
mod profile;
mod report;
mod table;
mod validation;

pub use comparison::{Difference, Differences, compare_forecasts};
pub use decisions::{Comparison, DecisionTask, Policy, compare_policies};
pub use net_benefit::{NetBenefit, decision_curve};
pub use profile::{Profile, Recommendation, profile};
pub use report::{ClassReport, Report, Standards, class_report, report};
pub use table::{TableRow, calibration_table};
pub use validation::{Fault, Validation, Verdict};
