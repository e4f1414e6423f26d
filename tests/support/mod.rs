//! What the integration tests share: real databases, the real binary and loopback servers.

mod bed;
mod database;
mod listener;
mod private;
mod process;
mod proxy;
mod search;
mod shop;
mod web;

use std::time::{Duration, Instant};

pub use bed::Bed;
pub use database::{Database, Engine, Session};
pub use listener::Listener;
pub use private::{PrivateServer, private_certificate, private_tls};
pub use process::{Outcome, Process, Runner, together};
pub use proxy::{Loss, Proxy};
pub use search::Search;
pub use shop::{Shop, assert_same, csv, products};
pub use web::Web;

/// Long enough for a loaded machine. Only a hang reaches it.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Makes a test for each database from each function that takes a [`Bed`].
///
/// Those after `with_search:` also get an index: FTS5 on SQLite, and OpenSearch elsewhere.
/// A function that is left off the list is dead code, which the linter refuses.
macro_rules! on_every_database {
    ($($plain:ident),* $(,)? $(; with_search: $($indexed:ident),+ $(,)?)?) => {
        $crate::support::on_every_database!(@module sqlite, Sqlite, new, cfg(test), $($plain)* $($($indexed)+)?);
        $crate::support::on_every_database!(@module postgres, Postgres, new, ignore, $($plain)*);
        $crate::support::on_every_database!(@module mysql, MySql, new, ignore, $($plain)*);
        $crate::support::on_every_database!(@module mariadb, MariaDb, new, ignore, $($plain)*);
        $crate::support::on_every_database!(@module postgres_opensearch, Postgres, with_search, ignore, $($($indexed)+)?);
        $crate::support::on_every_database!(@module mysql_opensearch, MySql, with_search, ignore, $($($indexed)+)?);
        $crate::support::on_every_database!(@module mariadb_opensearch, MariaDb, with_search, ignore, $($($indexed)+)?);
    };
    (@module $module:ident, $engine:ident, $make:ident, $attribute:meta, $($name:ident)*) => {
        mod $module {$(
            #[test]
            #[$attribute]
            fn $name() {
                super::$name(&$crate::support::Bed::$make($crate::support::Engine::$engine));
            }
        )*}
    };
}
pub(crate) use on_every_database;

/// Waits for a state, and fails at the deadline.
#[track_caller]
pub fn wait_until(state: &str, mut is_reached: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_reached() {
        assert!(start.elapsed() < DEADLINE, "gave up waiting until {state}");
        std::thread::sleep((start.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
}

/// A name for a database, an alias or a user that no other test has.
pub fn unique_name() -> String {
    format!("test_{}", feedmill::config::random_token())
}

/// The URL of a server that `scripts/test` started or was given, such as `POSTGRES`.
pub fn server_url(server: &str) -> String {
    let variable = format!("FEEDMILL_TEST_{server}_URL");
    std::env::var(&variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test"))
}
