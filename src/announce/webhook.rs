//! The message for people, in the form that Slack's incoming webhooks take.

use serde_json::json;

use super::{Ending, post};
use crate::human;

/// A vendor's text may be of any length, and chat servers refuse long messages.
const MOST_LINE_CHARS: usize = 1000;

/// Sends the message, and says whether the webhook took it.
pub async fn notify(url: &str, ending: &Ending) -> bool {
    let body = json!({ "text": text(ending), "mrkdwn": false, "unfurl_links": false, "unfurl_media": false });
    post("NOTIFY_URL", url, &[], |request| request.json(&body)).await
}

fn text(ending: &Ending) -> String {
    let Ending { feed, run, failure, time, counts, causes, .. } = ending;
    let took = human::duration(ending.duration);
    let mut lines = match failure {
        None => vec![format!("✅ {feed}: done in {took}")],
        Some(error) => {
            vec![format!("❌ {feed}: failed with exit {} after {took}", error.kind.exit_code()), error.to_string()]
        }
    };
    lines.push(match human::counts(counts) {
        counts if ending.is_published || counts.is_empty() => counts,
        counts => format!("The tables are unchanged. The delivery would have given: {counts}"),
    });
    lines.extend(causes.iter().map(|(cause, count)| format!("• {} × {cause}", human::count(*count))));
    lines.push(format!("Run {run}, ended {}", time.strftime("%F %H:%M UTC")));
    lines.iter().filter(|line| !line.is_empty()).map(|line| as_text(line)).collect::<Vec<_>>().join("\n")
}

/// Slack obeys `<!channel>`; servers that copy its webhooks obey `@channel` and `[text](link)` too.
fn as_text(line: &str) -> String {
    let characters = line.chars().map(|character| if character.is_control() { ' ' } else { character });
    let line = human::shortened(characters, MOST_LINE_CHARS);
    let escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("@", "@\u{200b}"), ("](", "]\u{200b}(")];
    escapes.into_iter().fold(line, |line, (markup, escaped)| line.replace(markup, escaped))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::announce::example;
    use crate::error::Error;

    #[test]
    fn a_message_has_outcome_duration_counts_and_causes() {
        assert_eq!(
            text(&example(None)),
            "✅ acme: done in 1m 15s\n1,200 read, 1,197 inserted, 3 rejected\n\
             • 3 × price: expected a decimal\nRun r1, ended 2027-01-15 08:00 UTC"
        );
    }

    #[test]
    fn a_vendor_cannot_call_the_channel() {
        let text = text(&example(Some(Error::delivery(format!("<!channel>\n@here {}", "x".repeat(50_000))))));
        assert!(text.starts_with("❌ acme: failed with exit 65 after 1m 15s\n&lt;!channel&gt; @\u{200b}here x"));
        assert!(text.len() < 2000);
    }
}
