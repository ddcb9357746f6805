//! From figures to what to do: reports, the choice of a correction, and the value of decisions.

mod abstention;
mod audit;

mod decisions;
mod follow_up;
mod net_benefit;
mod profile;
mod report;
mod sampling;
mod search;
mod table;
mod validation;

#[cfg(feature = "python")]
pub(crate) use audit::on_audited;
pub use audit::{Audit, Condition, Requirement, Segment, audit_segments};

pub use decisions::{Comparison, DecisionTask, Policy, compare_policies};
pub use net_benefit::{NetBenefit, decision_curve};
pub use profile::{Profile, Recommendation, profile};
pub use report::{ClassReport, ClassTest, Report, Standards, class_report, report};
pub use sampling::Sampling;
pub use table::{TableRow, calibration_table};
pub use validation::{Fault, Validation, Verdict};
