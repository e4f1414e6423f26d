//! What a run does when tasks, servers and networks fail. Random failures are in `chaos`.

mod claims;
mod crashes;
mod fault_points;
mod postgres;
mod retention;
