//! Logs on standard error: plain lines above the progress bars on a terminal, else JSON lines.
//!
//! A JSON line holds the fields of its event and of the spans around it, such as `phase`. Only feedmill's own
//! events pass, because a dependency may log a URL with its password.

use std::io::{IsTerminal, Write};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use console::Style;
use indicatif::MultiProgress;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber, span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

use super::text;
use crate::error::Error;

/// The progress bars, which step aside for each line.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static IDENTITY: OnceLock<[(&str, Value); 3]> = OnceLock::new();

/// The phase that began last, for the lines that no phase's span encloses.
static LAST_PHASE: Mutex<Option<Value>> = Mutex::new(None);

/// Starts logging.
pub fn init() {
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO);
    let subscriber = tracing_subscriber::registry().with(own).with(Lines { is_terminal: is_terminal() });
    tracing::subscriber::set_global_default(subscriber).expect("logging starts once");
}

/// Whether a person reads the logs as they are written.
pub fn is_terminal() -> bool {
    std::io::stderr().is_terminal()
}

/// Puts feed, run and task on every later line, whichever thread writes it.
pub fn identify(feed: &str, run: &str, task: u32) {
    IDENTITY.get_or_init(|| [("feed", feed.into()), ("run", run.into()), ("task", task.into())]);
}

/// Reports the failure that ends the process. It avoids `tracing` and the bars' lock, so a panic may call it.
pub fn failure(error: &Error) {
    let line = if is_terminal() {
        let advice = error.advice.as_ref().map(|advice| format!("\n{}", plain("help", Style::new().cyan(), advice)));
        plain("error", Style::new().red(), &error.message) + &advice.unwrap_or_default()
    } else {
        let mut fields = Fields::default();
        fields.0.insert("message".into(), error.to_string().into());
        fields.0.insert("exit_code".into(), error.kind.exit_code().into());
        json(Level::ERROR, fields)
    };
    write(line);
}

fn write(mut line: String) {
    line.push('\n');
    // One write keeps the line whole. If standard error is gone, there is nowhere to say so.
    std::io::stderr().write_all(line.as_bytes()).ok();
}

/// Later lines of a message are indented, so that a vendor's text cannot pass for a line of its own.
fn plain(label: &str, style: Style, message: &str) -> String {
    let columns = console::Term::stderr().size().1.into();
    let message = text::wrap(message, &" ".repeat(label.len() + 2), columns);
    format!("{} {}", style.for_stderr().bold().apply_to(format!("{label}:")), message.trim_start())
}

/// Cloud Logging reads `severity`, `message` and `time` at the top level.
fn json(level: Level, mut fields: Fields) -> String {
    let mut line = Map::new();
    line.insert("severity".into(), if level == Level::WARN { "WARNING" } else { level.as_str() }.into());
    line.insert("message".into(), fields.0.shift_remove("message").unwrap_or_default());
    line.insert("time".into(), format!("{:.3}", jiff::Timestamp::now()).into());
    if let Some(identity) = IDENTITY.get() {
        line.extend(identity.iter().map(|(name, value)| (name.to_string(), value.clone())));
        let phase = LAST_PHASE.lock().unwrap_or_else(PoisonError::into_inner).clone();
        line.insert("phase".into(), phase.unwrap_or_else(|| "start".into()));
    }
    line.extend(fields.0);
    text::safe_json(&Value::Object(line).to_string()).into_owned()
}

struct Lines {
    is_terminal: bool,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Lines {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(phase) = fields.0.get("phase") {
            *LAST_PHASE.lock().unwrap_or_else(PoisonError::into_inner) = Some(phase.clone());
        }
        span.extensions_mut().insert(fields);
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let mut fields = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            fields.0.extend(span.extensions().get::<Fields>().into_iter().flat_map(|outer| outer.0.clone()));
        }
        event.record(&mut fields);
        let level = *event.metadata().level();
        if !self.is_terminal {
            return write(json(level, fields));
        }
        let message = fields.0.get("message").and_then(Value::as_str).unwrap_or_default();
        let line = match level {
            Level::ERROR => plain("error", Style::new().red(), message),
            Level::WARN => plain("warning", Style::new().yellow(), message),
            _ => plain("info", Style::new().dim(), message),
        };
        BARS.suspend(|| write(line));
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.insert(field.name().into(), value.into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}
