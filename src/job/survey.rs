//! What is checked before the feed is read: whose tables they are, and whether they have drifted.

use super::Job;
use crate::db::{Dialect, Mode, Tx};
use crate::error::{Error, Result};
use crate::ledger::{self, FeedState, Identity, List};
use crate::manifest::Manifest;
use crate::model::Key;
use crate::rollups::Plan;
use crate::spec::Spec;
use crate::tables::{Attempt, Layout};

/// The tables and the ledger as a reading finds them. Taking it writes nothing.
pub struct Survey {
    pub layout: Layout,
    /// See [`inspect`].
    pub schema_changes: Vec<String>,
    pub state: FeedState,
    pub attempt: Attempt,
}

impl Survey {
    /// Also loads the manifest, while the database counts rows.
    pub async fn take(job: &Job<'_>, token: &str) -> Result<(Self, Manifest)> {
        let mut tx = job.database.begin(Mode::Read).await?;
        let state = if ledger::exists(&mut tx).await? {
            check_identity(&mut tx, job.spec).await?
        } else {
            FeedState::default()
        };
        let (layout, schema_changes) = inspect(&mut tx, job.spec).await?;

        let counting = async {
            tx.use_one_process().await?;
            let found = (layout.count_rows(&mut tx).await?, layout.filled_children(&mut tx).await?);
            tx.commit().await.map(|()| found)
        };
        let ((rows, filled), manifest) = futures_util::try_join!(counting, load_manifest(job, &state))?;
        let is_child = |name: &&String| layout.children.iter().any(|child| child.name.to_string() == **name);
        let drift = match state.filled_children.iter().filter(is_child).find(|name| !filled.contains(name)) {
            _ if rows < state.rows => {
                Some(format!("{} has {rows} of the feed's {} rows", layout.parent.name, state.rows))
            }
            Some(child) => Some(format!("{child} has lost its rows")),
            None => {
                (state.publish > 0 && !layout.changes.is_empty()).then(|| "the tables lack a part of the spec".into())
            }
        };
        if let Some(drift) = &drift {
            tracing::warn!("{drift}; every record is compared with its rows");
        }
        // A new salt also voids the fingerprints that rejected records leave standing.
        let salt = if drift.is_some() || job.options.full { state.salt + 1 } else { state.salt };
        let is_first = rows == 0 && filled.is_empty();
        let attempt = Attempt { token: token.into(), salt, is_first, is_adoptable: layout.can_adopt() };
        Ok((Self { layout, schema_changes, state, attempt }, manifest))
    }

    /// Whether the manifest's fingerprints still say what the tables hold.
    pub fn trusts_manifest(&self) -> bool {
        self.attempt.salt == self.state.salt
    }

    /// Fails if the table now spells a stored key otherwise: it would seem to vanish while its record is there.
    pub fn check_spelling(&self, spec: &Spec, stored: &Key) -> Result<()> {
        let respelled = self.layout.respell(stored.clone());
        if respelled == *stored {
            return Ok(());
        }
        let table = &self.layout.parent.name;
        Err(Error::setup(format!(
            "the key of {table} has become a uuid, so the feed's key {stored} is now {respelled}"
        ))
        .advise(how_to_forget(&spec.name, self.layout.dialect)))
    }

    /// Stands for all that decides, beside the files, what a delivery does to the tables.
    pub fn conditions(&self, spec: &Spec) -> u64 {
        spec.digest ^ self.layout.signature()
    }
}

/// Checks all the feed's tables, rollups too. Also gives the statements that make what is missing,
/// as people would type them.
pub async fn inspect(tx: &mut Tx<'_>, spec: &Spec) -> Result<(Layout, Vec<String>)> {
    let layout = Layout::inspect(tx, spec).await?;
    let mut changes = layout.changes.clone();
    for rollup in &spec.rollups {
        changes.extend(Plan::inspect(tx, spec, &layout, rollup).await?.changes);
    }
    let changes = changes.iter().map(|statement| layout.dialect.for_people(statement)).collect();
    Ok((layout, changes))
}

/// The feed's stored manifest.
pub async fn load_manifest(job: &Job<'_>, state: &FeedState) -> Result<Manifest> {
    let mut manifest = Manifest::with_capacity(state.rows.max(state.compacted_keys) as usize);
    if state.publish > 0 {
        let mut blocks = List::Manifest.blocks(&job.spec.name);
        while let Some((_, block)) = blocks.next_apart(&job.database).await? {
            manifest.absorb(&block);
            // Lets the caller's other statements reach the database meanwhile.
            tokio::task::yield_now().await;
        }
    }
    Ok(manifest)
}

/// Which rows the spec claims.
pub fn identity(spec: &Spec) -> Identity {
    let key = spec.table.key.iter().map(|&column| &spec.table.columns[column]);
    let children = spec.children.iter().map(|child| &child.table.name);
    Identity {
        table: spec.table.name.to_string(),
        key: key.clone().map(|column| format!("{} ({})", column.name, column.kind)).collect(),
        scope: key.filter_map(|column| Some((column.name.clone(), column.constant.as_ref()?.to_string()))).collect(),
        dependents: children.chain(spec.rollups.iter().map(|rollup| &rollup.table)).map(ToString::to_string).collect(),
    }
}

/// Fails if the feed was published with other rows as its own, or another feed owns these.
/// Gives the feed's state.
pub async fn check_identity(tx: &mut Tx<'_>, spec: &Spec) -> Result<FeedState> {
    let (dialect, own, mut own_state) = (tx.dialect(), identity(spec), FeedState::default());
    let default_schema = tx.default_schema().await? + ".";
    let is_same = |a: &String, b: &String| {
        let [a, b] = [a, b].map(|name| name.strip_prefix(&default_schema).unwrap_or(name));
        dialect.is_same_name(a, b)
    };
    for (name, state) in FeedState::all(tx).await? {
        let forget = how_to_forget(&name, dialect);
        if name == spec.name {
            let has_changed =
                |its: &&Identity| !is_same(&its.table, &own.table) || its.key != own.key || its.scope != own.scope;
            if let Some(its) = state.identity.as_ref().filter(has_changed) {
                let (was, is) = (describe(its), describe(&own));
                return Err(Error::setup(format!("feed {name} was published to {was}, and the spec now says {is}"))
                    .advise(format!("Undo the change, or give the feed a new name and table. {forget}")));
            }
            own_state = state;
        } else if let Some(its) = &state.identity {
            let differs = |(column, value): &(String, String)| {
                its.scope.iter().any(|(other, its)| other == column && its != value)
            };
            let are_apart = is_same(&its.table, &own.table) && own.scope.iter().any(differs);
            let shared = own.tables().find(|table| its.tables().any(|other| is_same(table, other)));
            if let Some(table) = shared.filter(|_| !are_apart) {
                let message =
                    format!("feed {name} already loads table {table}, and nothing tells its rows from this feed's");
                return Err(Error::setup(message).advise(format!(
                    "Give both a constant key column, such as `vendor: {{ value: acme }}`. {forget}"
                )));
            }
        }
    }
    Ok(own_state)
}

fn how_to_forget(feed: &str, dialect: Dialect) -> String {
    format!("To make the ledger forget feed {feed}, delete its row from {}.", dialect.own_table("feeds"))
}

fn describe(identity: &Identity) -> String {
    let scope: String = identity.scope.iter().map(|(column, value)| format!(", where {column} is {value:?}")).collect();
    format!("table {} with key {}{scope}", identity.table, identity.key.join(", "))
}
