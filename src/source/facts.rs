//! What is remembered of a delivery, to judge the next one.

use serde::{Deserialize, Serialize};

/// The outline of a delivery. It goes to the ledger, so it holds no secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// The texts that were read: a zip gives one for each chosen member.
    pub(super) files: Vec<File>,
    /// Per fetched file, a digest of its address and its strong ETag or object version.
    pub(super) versions: Vec<Option<String>>,
    /// The spec's paths that some record had.
    pub(super) matched: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct File {
    pub name: String,
    pub line_ended: bool,
}

impl Facts {
    /// Why this delivery looks like only a part of one, given the last.
    pub fn signs_of_cut(&self, previous: &Facts) -> Option<String> {
        // Names often hold a date, so only a lower count shows that a file is missing.
        let (now, before) = (self.files.len(), previous.files.len());
        if now < before {
            let gone = previous.files.iter().find(|file| self.file(&file.name).is_none());
            let example = gone.map(|file| format!(" ({} is missing)", file.name)).unwrap_or_default();
            return Some(format!("the delivery has {now} of the {before} files that the last one had{example}"));
        }
        let used_to_end = |index: usize, file: &File| {
            let counterpart = previous.file(&file.name).or(previous.files.get(index)).or(previous.files.last());
            counterpart.is_some_and(|file| file.line_ended)
        };
        let (_, cut) = self.files.iter().enumerate().find(|(at, file)| !file.line_ended && used_to_end(*at, file))?;
        Some(format!("the last line of {} has no line end, unlike last time", cut.name))
    }

    fn file(&self, name: &str) -> Option<&File> {
        self.files.iter().find(|file| file.name == name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn facts(files: &[(&str, bool)]) -> Facts {
        let files = files.iter().map(|&(name, line_ended)| File { name: name.into(), line_ended }).collect();
        Facts { files, ..Facts::default() }
    }

    #[test]
    fn only_a_change_for_the_worse_is_a_sign_of_a_cut() {
        let previous = facts(&[("a.csv", true), ("b.csv", false)]);
        let signs = |files| facts(files).signs_of_cut(&previous);
        assert_eq!(signs(&[("a.csv", true), ("b.csv", false)]), None);
        assert_eq!(signs(&[("c.csv", true), ("d.csv", false)]), None);
        assert!(signs(&[("a.csv", true)]).unwrap().contains("b.csv is missing"));
        assert!(signs(&[("c.csv", false), ("d.csv", true)]).unwrap().contains("c.csv has no line end"));
    }
}
