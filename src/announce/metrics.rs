//! A run's gauges, in Prometheus's text format.

use super::{Ending, post};

/// Pushes the run's metrics to the feed's group.
///
/// A POST replaces only the metrics that it names, so those of the last success outlive a failure.
pub async fn push(url: &str, ending: &Ending) {
    let path = ["metrics", "job", "feedmill", "feed", &ending.feed];
    post("PUSHGATEWAY_URL", url, &path, |request| {
        request.header("Content-Type", "text/plain; version=0.0.4").body(exposition(ending))
    })
    .await;
}

fn exposition(ending: &Ending) -> String {
    let head = |name: &str, help: &str| format!("# HELP feedmill_{name} {help}\n# TYPE feedmill_{name} gauge\n");
    let gauge = |name: &str, help: &str, value: f64| format!("{}feedmill_{name} {value}\n", head(name, help));
    let time = ending.time.as_second() as f64;
    let exit_code = ending.failure.as_ref().map_or(0, |error| error.kind.exit_code());
    let mut text = gauge("last_run_timestamp_seconds", "When the last run ended.", time);
    text += &gauge("last_run_duration_seconds", "How long the last run took.", ending.duration.as_secs_f64());
    text += &gauge("last_run_exit_code", "The last run's exit code.", exit_code.into());
    if ending.failure.is_none() {
        text += &gauge("last_success_timestamp_seconds", "When the last successful run ended.", time);
        text += &head("last_success_records", "The counts of the last successful run.");
        for (name, count) in &ending.counts {
            text += &format!("feedmill_last_success_records{{outcome=\"{name}\"}} {count}\n");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::announce::example;
    use crate::error::Error;

    #[test]
    fn only_a_success_moves_the_last_success() {
        let done = exposition(&example(None));
        assert!(done.contains("\nfeedmill_last_success_timestamp_seconds 1800000000\n"));
        assert!(done.contains("\nfeedmill_last_success_records{outcome=\"deleted\"} 0\n"));
        let failed = exposition(&example(Some(Error::delivery("empty"))));
        assert!(failed.contains("\nfeedmill_last_run_exit_code 65\n") && !failed.contains("last_success"));
    }
}
