//! What a run does when nothing fails. Each behaviour is written once, for every database.

mod deliveries;
mod example;
mod flags;
mod guards;
mod manifest;
mod tasks;
mod types;
