//! What `run --dry-run` adds to the summary.

use serde_json::{Value, json};

use super::table::Table;
use super::text;
use crate::error::{Error, Result};
use crate::human::count;
use crate::job::{Forecast, Verb};

const CAVEAT: &str = "Rejects by the app's own constraints and triggers, or by the index, are not foreseen. \
                      Files to mirror are taken to be there.";
/// Of a row that comes or goes, a terminal shows so many values.
const GLANCE: usize = 2;

/// How the run would end.
pub fn outcome(forecast: &Forecast) -> Result<()> {
    let Some(breach) = forecast.breaches.first() else { return Ok(()) };
    let error = Error { message: format!("a run would be refused: {}", breach.error.message), ..breach.error.clone() };
    // The usual advice points at the ledger, which has none of these rejects.
    Err(match forecast.rejects.first().filter(|_| breach.is_about_rejects()) {
        Some(first) => Error::delivery(format!("{}. The first: {first}", error.message))
            .advise("`feedmill preview` lists those that need no database to tell."),
        None => error,
    })
}

/// The summary's further members.
pub fn json(forecast: &Forecast) -> [(&'static str, Value); 7] {
    let Forecast { columns, examples, rejects, breaches, schema_changes, .. } = forecast;
    let guards: Vec<_> = breaches.iter().map(|it| json!({ "guard": it.guard, "message": it.error.message })).collect();
    [
        ("dry_run", true.into()),
        ("columns", json!(columns)),
        ("examples", json!(examples)),
        ("reject_examples", json!(rejects)),
        ("guards", guards.into()),
        ("schema_changes", json!(schema_changes)),
        ("note", CAVEAT.into()),
    ]
}

/// The same for a terminal.
pub fn text(forecast: &Forecast) -> String {
    let mut parts = Vec::new();
    if !forecast.columns.is_empty() {
        let mut table = Table::new(["UPDATED", ">RECORDS"]);
        for (name, records) in &forecast.columns {
            table.row([name, &count(*records)]);
        }
        parts.push(table.to_string());
    }
    parts.extend((!forecast.examples.is_empty()).then(|| examples(forecast).to_string()));
    let guards = forecast.breaches.iter().map(|breach| format!("{}: {}", breach.guard, breach.error.message));
    for (heading, lines) in [
        ("The first rejects:", forecast.rejects.iter().map(ToString::to_string).collect()),
        ("It would change the schema:", forecast.schema_changes.clone()),
        ("These guards would stop it:", guards.collect()),
    ] {
        let lines: Vec<_> = lines.iter().map(|line| text::wrap(&text::safe(line), "  ", columns())).collect();
        parts.extend((!lines.is_empty()).then(|| format!("{heading}\n{}", lines.join("\n"))));
    }
    parts.push(text::fit(CAVEAT));
    parts.join("\n\n")
}

fn columns() -> usize {
    text::terminal_width().unwrap_or(usize::MAX)
}

fn examples(forecast: &Forecast) -> Table {
    let mut table = Table::new(["EXAMPLE", "KEY", "COLUMN", "BEFORE", "AFTER"]);
    for example in &forecast.examples {
        let (verb, shown, null) = match example.change {
            Verb::Insert => ("insert", GLANCE, ""),
            Verb::Update => ("update", usize::MAX, "NULL"),
            Verb::Delete => ("delete", GLANCE, ""),
        };
        if example.values.is_empty() {
            table.row([verb, &example.key]);
        }
        for (index, value) in example.values.iter().take(shown).enumerate() {
            let [before, after] = [&value.before, &value.after].map(|value| value.as_deref().unwrap_or(null));
            let head = if index == 0 { [verb, &example.key] } else { [""; 2] };
            table.row(head.into_iter().chain([value.column.as_str(), before, after]));
        }
    }
    table
}
