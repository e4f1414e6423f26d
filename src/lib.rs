//! feedmill keeps relational tables and a search index equal to a vendor's feed.
//!
//! The modules stand in the order in which data moves, and each imports only those above it.
//! `docs/architecture.md` explains how they work together.

pub mod error;

pub mod human;

pub mod model;

pub mod retry;

pub mod config;

pub mod faults;

pub mod text;

pub mod spec;

pub mod source;

pub mod normalize;

pub mod draft;

pub mod mirror;

pub mod manifest;

pub mod db;

pub mod ledger;

pub mod tables;

pub mod rollups;

pub mod search;

pub mod job;

pub mod announce;

pub mod cli;
