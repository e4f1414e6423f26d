//! Numbers, durations and long text as people read them.

use std::time::Duration;

/// A number with commas between the thousands.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// The counts that are not zero, such as `1,200 read, 3 rejected`.
pub fn counts(counts: &[(&str, u64)]) -> String {
    let shown = counts.iter().filter(|(_, number)| *number > 0);
    shown.map(|(name, number)| format!("{} {}", count(*number), name.replace('_', " "))).collect::<Vec<_>>().join(", ")
}

/// A duration in its two largest units, such as `0.3s`, `4m 07s` or `2d 3h`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..172_800 => format!("{}h {:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// The first `most` characters, and an ellipsis if there are more.
pub fn shortened(mut chars: impl Iterator<Item = char>, most: usize) -> String {
    let mut start: String = chars.by_ref().take(most).collect();
    start.extend(chars.next().map(|_| '…'));
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_keep_two_units() {
        let shown = [0.31, 42.9, 247.0, 93_660.0, 183_600.0].map(Duration::from_secs_f64).map(duration);
        assert_eq!(shown, ["0.3s", "42s", "4m 07s", "26h 01m", "2d 3h"]);
    }
}
