//! Guesses and writes the child tables.

use super::yaml::{Names, Yaml, list, quoted, snake_case};
use super::{Field, Survey, column};

pub struct Child {
    /// What the table is named after.
    pub name: String,
    /// The content of its `each`.
    pub each: String,
    pub why: &'static str,
    pub fields: Vec<Field>,
}

/// Turns numbered fields, and those that hold a list, into children.
pub fn take_from_fields(survey: &mut Survey, key: &[String]) {
    let mut rest = std::mem::take(&mut survey.fields);
    while !rest.is_empty() {
        let field = rest.remove(0);
        let stem = numbered_stem(&field).filter(|_| !key.contains(&field.path));
        let is_sibling = |other: &Field| stem.is_some() && numbered_stem(other) == stem && !key.contains(&other.path);
        // Two numbered fields are as often the lines of an address.
        if rest.iter().filter(|other| is_sibling(other)).count() >= 2 {
            let siblings: Vec<Field> =
                [field].into_iter().chain(rest.extract_if(.., |other| is_sibling(other))).collect();
            let each = format!("columns: {}", list(&siblings.iter().map(|field| &field.path).collect::<Vec<_>>()));
            let values = siblings.iter().flat_map(Field::filled);
            survey.children.push(of_text(stem.unwrap_or_default(), each, "these fields are numbered", values));
        } else if let Some(separator) = separator(&field).filter(|_| !key.contains(&field.path)) {
            let each = format!("from: {}, split: \"{separator}\"", quoted(&field.path));
            let values = field.filled().flat_map(|value| value.split(separator));
            survey.children.push(of_text(field.path.clone(), each, "its values look like lists", values));
        } else {
            survey.fields.push(field);
        }
    }
}

fn of_text<'a>(name: String, each: String, why: &'static str, values: impl Iterator<Item = &'a str>) -> Child {
    let values = values.map(|value| value.trim().to_owned()).collect();
    Child { name, each, why, fields: vec![Field { path: ".".into(), values, ..Field::default() }] }
}

/// `image` for `Image 2`. Years, and the names made up for a file with no header, are no lists.
fn numbered_stem(field: &Field) -> Option<String> {
    let name = snake_case(&field.path);
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_numbered = (1..=2).contains(&(name.len() - stem.len())) && !matches!(stem, "" | "field_");
    (is_numbered && !stem.starts_with("address")).then(|| stem.trim_end_matches('_').to_owned())
}

fn separator(field: &Field) -> Option<char> {
    let is_named_as_list = field.is_named(&["tags", "keywords", "labels", "images", "categories"]);
    let is_prose = field.is_named(&["title", "name", "description"]);
    let separators = if is_named_as_list { "|;," } else { "|" };
    let filled = field.filled().count();
    let is_common = |&separator: &char| field.filled().filter(|value| value.contains(separator)).count() * 4 > filled;
    separators
        .chars()
        .find(is_common)
        .filter(|_| !is_prose && !field.filled().any(|value| value.starts_with(['[', '{'])))
}

pub fn describe(children: &[Child], parent: &str, key: &[String]) -> Yaml {
    let (mut yaml, mut tables) = (Yaml::default(), Names(vec![parent.to_owned()]));
    for child in children.iter().filter(|child| !child.fields.is_empty()) {
        let name = snake_case(&child.name);
        yaml.line(1, format!("{}:", quoted(&tables.take(&format!("{parent}_{name}"), ""))), "");
        yaml.line(2, format!("each: {{ {} }}", child.each), child.why);
        yaml.line(2, "columns:", "");
        // A child's row also holds these.
        let mut names = Names(key.iter().cloned().chain(["position".to_owned()]).collect());
        for field in &child.fields {
            column::describe(&mut yaml, 3, (field, false), &mut names);
        }
    }
    yaml
}
