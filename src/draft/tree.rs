//! Surveys JSON and XML, both as a tree in which a list is a repeated name.

use std::fmt;

use indexmap::IndexMap;
use quick_xml::events::{BytesStart, Event};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::children::Child;
use super::yaml::{Yaml, quoted};
use super::{Field, Survey};
use crate::source::join_path;
use crate::spec::Format;

const MAX_DEPTH: usize = 100;
const MAX_FIELDS: usize = 500;
/// With `MAX_FIELDS`, this bounds memory however sparse the fields are.
const MAX_ELEMENTS: usize = 20_000;
/// A JSON object with more different names than this holds data in them, and is kept whole.
const MAX_MEMBERS: usize = 50;

#[derive(Default)]
struct Element {
    name: String,
    text: String,
    /// Whether it is in a JSON array.
    is_item: bool,
    children: Vec<Element>,
}

pub fn survey(yaml: &mut Yaml, text: &str, format: Format, is_whole: bool) -> Survey {
    let mut document = Element::default();
    let mut parse = |text, is_item| {
        // The sample may be cut off anywhere, so an error only ends it.
        Json { siblings: &mut document.children, name: "", is_item }
            .deserialize(&mut serde_json::Deserializer::from_str(text))
            .unwrap_or_default();
    };
    match format {
        Format::Json => parse(text, false),
        Format::Xml => document = xml(text),
        _ => text.split(['\r', '\n']).for_each(|line| parse(line, true)),
    }
    let mut lists = IndexMap::new();
    find_lists(&[&document], "", &mut lists);
    let rank = |(_, (is_list, elements)): &(String, (bool, Vec<&Element>))| match is_list {
        true => (true, elements.iter().map(|element| element.size()).sum()),
        false => (false, elements[0].children.len()),
    };
    let Some((path, (_, mut records))) = lists.into_iter().rev().max_by_key(rank) else { return Survey::default() };
    if !path.is_empty() {
        yaml.line(1, format!("records: {}", quoted(&path)), "the repeated part that holds the most data");
    }
    let is_whole = is_whole && records.len() <= MAX_ELEMENTS;
    records.truncate((records.len() - usize::from(!is_whole)).clamp(1, MAX_ELEMENTS));

    let mut surveyor = Surveyor { is_json: format != Format::Xml, survey: Survey::default() };
    (surveyor.survey.records, surveyor.survey.is_whole) = (records.len(), is_whole);
    surveyor.descend(&records.into_iter().map(Some).collect::<Vec<_>>(), "", true);
    surveyor.survey
}

/// Collects the elements with children by path, and whether they repeat. It stops at those that do.
fn find_lists<'a>(parents: &[&'a Element], path: &str, found: &mut IndexMap<String, (bool, Vec<&'a Element>)>) {
    // A lone record has nothing to show that it is one, except a usual name.
    const USUAL: [&str; 6] = ["item", "entry", "product", "job", "offer", "record"];
    for (name, Namesakes { is_list, elements }) in namesakes(parents.iter().copied().map(Some)) {
        let elements: Vec<&Element> = elements.into_iter().map(|(_, element)| element).collect();
        if elements.iter().any(|element| !element.children.is_empty()) {
            let (path, is_list) = (join_path(path, name), is_list || USUAL.contains(&name));
            if !is_list {
                find_lists(&elements, &path, found);
            }
            found.insert(path, (is_list, elements));
        }
    }
}

/// The children of one name, each with the index of its parent.
#[derive(Default)]
struct Namesakes<'a> {
    is_list: bool,
    elements: Vec<(usize, &'a Element)>,
}

fn namesakes<'a>(parents: impl Iterator<Item = Option<&'a Element>>) -> IndexMap<&'a str, Namesakes<'a>> {
    let mut found = IndexMap::<_, Namesakes>::new();
    for (index, parent) in parents.enumerate() {
        for child in parent.iter().flat_map(|parent| &parent.children) {
            let same = found.entry(child.name.as_str()).or_default();
            same.is_list |= child.is_item || same.elements.last().is_some_and(|(parent, _)| *parent == index);
            same.elements.push((index, child));
        }
    }
    found
}

struct Surveyor {
    is_json: bool,
    survey: Survey,
}

impl Surveyor {
    /// Adds the fields at and under `path`, given the element that each record has there.
    fn descend(&mut self, elements: &[Option<&Element>], path: &str, takes_lists: bool) {
        let mut children = namesakes(elements.iter().copied());
        let has_text = elements.iter().flatten().any(|element| !element.text.trim().is_empty());
        if self.is_json && !path.is_empty() && (children.len() > MAX_MEMBERS || children.contains_key("")) {
            return self.add(path, Vec::new(), true);
        }
        if has_text || children.is_empty() {
            let text = |element: &Option<&Element>| element.map_or("", |element| element.text.trim()).to_owned();
            self.add(if path.is_empty() { "." } else { path }, elements.iter().map(text).collect(), false);
            // Elements within text are its markup.
            children.retain(|name, _| name.starts_with('@'));
        }
        for (name, same) in children {
            if name.trim_matches(['.', ' ']).is_empty()
                || self.survey.fields.len() + self.survey.children.len() >= MAX_FIELDS
            {
                continue;
            }
            let path = join_path(path, name);
            if same.is_list && takes_lists {
                let mut inner = Self { is_json: self.is_json, survey: Survey::default() };
                inner.descend(
                    &same.elements.iter().take(MAX_ELEMENTS).map(|(_, element)| Some(*element)).collect::<Vec<_>>(),
                    "",
                    false,
                );
                let (each, fields) = (format!("from: {}", quoted(&path)), inner.survey.fields);
                self.survey.children.push(Child { name: path, each, why: "it repeats within a record", fields });
            } else if same.is_list && self.is_json {
                self.add(&path, Vec::new(), true);
            } else {
                let mut firsts = vec![None; elements.len()];
                same.elements.iter().rev().for_each(|&(parent, element)| firsts[parent] = Some(element));
                self.descend(&firsts, &path, takes_lists);
            }
        }
    }

    fn add(&mut self, path: &str, values: Vec<String>, is_json: bool) {
        self.survey.fields.push(Field { path: path.to_owned(), values, is_json });
    }
}

impl Element {
    fn size(&self) -> usize {
        1 + self.children.iter().map(Self::size).sum::<usize>()
    }
}

fn xml(text: &str) -> Element {
    let element = |tag: &BytesStart| {
        let attributes = tag.attributes().flatten().filter(|attribute| attribute.key.as_namespace_binding().is_none());
        let children = attributes.map(|attribute| Element {
            name: format!("@{}", attribute.key.into_inner()),
            text: attribute.value.into_owned(),
            ..Element::default()
        });
        Element { name: tag.name().into_inner().to_owned(), children: children.collect(), ..Element::default() }
    };
    let mut parser = quick_xml::Reader::from_str(text);
    parser.config_mut().allow_dangling_amp = true;
    parser.config_mut().expand_empty_elements = true;
    let (mut outer, mut current) = (Vec::new(), Element::default());
    let mut has_ended = false;
    loop {
        match if has_ended { Ok(Event::Eof) } else { parser.read_event() } {
            Ok(Event::Start(tag)) if outer.len() < MAX_DEPTH => {
                outer.push(std::mem::replace(&mut current, element(&tag)))
            }
            Ok(Event::Text(text)) => current.text.push_str(&text),
            Ok(Event::CData(text)) => current.text.push_str(&text),
            Ok(Event::GeneralRef(name)) => current.text.extend(["&", &name, ";"]),
            event @ (Ok(Event::Start(_) | Event::End(_) | Event::Eof) | Err(_)) => {
                has_ended = !matches!(event, Ok(Event::End(_)));
                let Some(parent) = outer.pop() else { return current };
                let child = std::mem::replace(&mut current, parent);
                current.children.push(child);
            }
            Ok(_) => {}
        }
    }
}

/// Adds a JSON value to `siblings` as it goes, so that what precedes an error is kept.
struct Json<'a> {
    siblings: &'a mut Vec<Element>,
    name: &'a str,
    is_item: bool,
}

impl<'a> Json<'a> {
    fn add(self, text: impl ToString) -> &'a mut Vec<Element> {
        let element =
            Element { name: self.name.to_owned(), text: text.to_string(), is_item: self.is_item, children: Vec::new() };
        let index = self.siblings.len();
        self.siblings.push(element);
        &mut self.siblings[index].children
    }
}

impl<'de> DeserializeSeed<'de> for Json<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, value: $kind) -> Result<(), E> {
            self.add(value);
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Json<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_str: &str);

    fn visit_f64<E>(self, value: f64) -> Result<(), E> {
        self.add(format_args!("{value:?}"));
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.add("");
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let siblings = self.add("");
        while let Some(name) = map.next_key::<String>()? {
            map.next_value_seed(Json { siblings, name: &name, is_item: false })?;
        }
        Ok(())
    }

    /// The elements of an array within an array go by their index.
    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        if self.is_item {
            let siblings = self.add("");
            while seq.next_element_seed(Json { name: &siblings.len().to_string(), siblings, is_item: false })?.is_some()
            {
            }
        } else {
            while seq.next_element_seed(Json { siblings: self.siblings, name: self.name, is_item: true })?.is_some() {}
        }
        Ok(())
    }
}
