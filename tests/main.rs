//! The integration tests. One that needs a server is ignored and has the server's name in its
//! path; `scripts/test` starts the servers and runs those too.

mod app;
mod behaviour;
mod chaos;
mod cloud_run;
mod failures;
mod mirror;
mod operator;
mod preview;
mod rollups;
mod search;
mod shadow;
mod source;
mod support;
