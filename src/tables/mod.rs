//! The feed's own tables: their schema, reading rows back, staging changes and applying them.
//!
//! Loaders compare records with the stored rows in Rust and stage only what differs, each row
//! with its operation. So the publish, the one serial step, runs nothing but plain writes.

mod adopt;
mod careful;
mod census;
mod diff;
mod fit;
mod inspect;
mod layout;
mod merge;
mod moves;
mod planner;
mod staging;
mod stored;

pub use careful::Refusal;
pub use diff::{Change, Op};
pub use fit::{Known, Unfit};
pub use layout::{Field, Layout, Target};
pub(crate) use planner::{Findings, Planner};
pub use staging::{Attempt, StagedRows, Staging};
pub use stored::{Stored, StoredChild};
