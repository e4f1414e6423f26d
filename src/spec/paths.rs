//! Collects the paths that a spec reads, each once, into the layout of a record.

use super::Source;
use super::yaml::{Text, suggest};
use crate::error::Result;

/// The paths from a record, or from one element of it.
#[derive(Default)]
pub struct Paths {
    pub paths: Vec<String>,
    pub needed: Vec<Vec<usize>>,
    /// All the paths that there are, where the spec itself says so.
    known: Option<Vec<String>>,
    /// Whether the element is plain text, with no path but `.`.
    is_text: bool,
}

impl Paths {
    pub fn of_record(source: &Source) -> Self {
        Self { known: source.fields.clone(), ..Self::default() }
    }

    pub fn of_text() -> Self {
        Self { is_text: true, ..Self::default() }
    }

    /// The cells of paths of which the feed must have at least one.
    pub fn any_of(&mut self, alternatives: &[Text]) -> Result<Vec<usize>> {
        let cells = alternatives.iter().map(|path| self.cell(path)).collect::<Result<Vec<_>>>()?;
        if !self.needed.contains(&cells) {
            self.needed.push(cells.clone());
        }
        Ok(cells)
    }

    /// The cell of a path that the feed must have.
    pub fn need(&mut self, path: &Text) -> Result<usize> {
        Ok(self.any_of(std::slice::from_ref(path))?[0])
    }

    /// Fails if the path is one that no record can have.
    pub fn check(&self, text: &Text) -> Result<String> {
        let path = text.get()?;
        if path.trim().is_empty() {
            return Err(text.error("a field's name is empty"));
        }
        if self.is_text && path != "." {
            return Err(text
                .error(format!("there is no field `{text}` in a part of a field"))
                .advise("Write `from: .` for the part itself, or `field(\".\")` in an expression."));
        }
        let is_it = |field: &String| field.trim().to_lowercase() == path.trim().to_lowercase();
        match &self.known {
            Some(known) if !known.iter().any(is_it) => Err(text
                .error(format!("`{text}` is not in `source.fields`"))
                .advise(suggest(&path, known.iter().map(String::as_str)))),
            _ => Ok(path),
        }
    }

    /// The cell of a path that the feed may lack.
    pub fn cell(&mut self, text: &Text) -> Result<usize> {
        let path = self.check(text)?;
        Ok(self.paths.iter().position(|known| *known == path).unwrap_or_else(|| {
            self.paths.push(path);
            self.paths.len() - 1
        }))
    }
}
