//! Rankings and measures, derived from the parent table in the same way on every database.
//!
//! The columns that a rollup needs are read into a [`Frame`]. Each grouping is then computed in
//! order and merged with its *sheet*, the ledger's list of a hash for every stored row. So the
//! rows that differ are found without reading the rollup back.

mod changes;
mod column;
mod exact;
mod frame;
mod measure;
mod plan;
mod sheet;
mod table;

pub use changes::{Changes, Compared, Piece, compare};
pub use frame::Frame;
pub use plan::Plan;
