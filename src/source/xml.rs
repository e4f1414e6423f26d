//! XML. Names are matched as written, prefix included, and of repeated elements the first counts.

use std::collections::BTreeSet;

use quick_xml::events::{BytesStart, Event};

use super::output::{Output, suggestion};
use super::paths::{Node, join, steps};
use super::values::Target;
use super::window::{Window, excerpt};
use super::xml_entities::Entities;
use super::{MAX_DEPTH, MAX_RECORD_BYTES, from_io};
use crate::error::{Error, Result};
use crate::model::Flaw;

pub fn read(window: &mut Window, records: Option<&str>, output: &mut Output) -> Result<()> {
    let root = Node::record(&output.fields);
    let start = excerpt(window.data().trim_ascii_start());
    let mut parser = quick_xml::Reader::from_reader(window);
    parser.config_mut().allow_dangling_amp = true;
    let mut document = Document { parser, buffer: Vec::new(), entities: Entities::default() };
    let mut record = Record {
        root: &root,
        output,
        nodes: Vec::new(),
        open: Vec::new(),
        marks: Vec::new(),
        name: String::new(),
        bytes: 0,
        flaw: None,
    };
    let (others, is_found) = document.read(records, &mut record)?;
    let (file, others) = (document.parser.get_ref().name, others.iter().map(String::as_str).collect::<Vec<_>>());
    match records {
        None => Err(Error::setup(format!("source.records must name the element of {file} that is a record"))
            .advise(format!("It has {:?}.", &others[..others.len().min(20)]))),
        // A lone root is an empty part of a delivery; with other content, the name is wrong.
        Some(name) if !is_found && others.len() != 1 => {
            Err(Error::delivery(format!("{file} holds no records: it has no element {name:?}; it starts {start:?}"))
                .advise(suggestion(name, &others)))
        }
        Some(_) => Ok(()),
    }
}

struct Document<'a, 'w> {
    parser: quick_xml::Reader<&'a mut Window<'w>>,
    buffer: Vec<u8>,
    entities: Entities,
}

impl Document<'_, '_> {
    /// Reads to the end. Gives the names of some elements outside records, and whether there was a record.
    fn read(&mut self, records: Option<&str>, record: &mut Record) -> Result<(BTreeSet<String>, bool)> {
        let (mut others, mut is_found) = (BTreeSet::new(), false);
        // The paths of the open elements.
        let mut outer: Vec<String> = Vec::new();
        loop {
            let window = self.parser.get_mut();
            window.release(window.served().len());
            self.buffer.clear();
            let event = self.parser.read_event_into(&mut self.buffer);
            let window = self.parser.get_ref();
            match event.map_err(|error| invalid(window, &error))? {
                ref event @ (Event::Start(ref tag) | Event::Empty(ref tag)) => {
                    let (name, is_empty) = (tag.name().into_inner(), matches!(event, Event::Empty(_)));
                    let parent = outer.last().map_or("", String::as_str);
                    if records.is_some_and(|records| is_record(records, parent, name)) {
                        is_found = true;
                        record.start(tag, &self.entities);
                        self.read_record(record, is_empty, outer.len())?;
                    } else if outer.len() >= MAX_DEPTH {
                        return Err(window.too_deep(0));
                    } else {
                        let name = &name[..name.floor_char_boundary(200)];
                        if others.len() < 100 {
                            others.insert(name.to_owned());
                        }
                        let path = (!is_empty).then(|| join(parent, name));
                        outer.extend(path);
                    }
                }
                Event::End(_) => drop(outer.pop()),
                Event::DocType(doctype) => self.entities.declare(&doctype).map_err(|cause| window.error(cause))?,
                Event::Eof if outer.is_empty() => return Ok((others, is_found)),
                Event::Eof => return Err(cut_off(window)),
                _ => {}
            }
        }
    }

    /// Reads on from a record's start tag. All of it stays in the window, which bounds its size.
    fn read_record(&mut self, record: &mut Record, is_empty: bool, depth: usize) -> Result<()> {
        if is_empty {
            record.close();
        }
        while !record.marks.is_empty() {
            self.buffer.clear();
            let event = self.parser.read_event_into(&mut self.buffer);
            let window = self.parser.get_ref();
            match event.map_err(|error| invalid(window, &error))? {
                Event::Start(_) if depth + record.marks.len() >= MAX_DEPTH => {
                    return Err(window.too_deep(window.served().len()));
                }
                Event::Start(tag) => record.open(&tag, &self.entities),
                Event::Empty(tag) => {
                    record.open(&tag, &self.entities);
                    record.close();
                }
                Event::End(_) => record.close(),
                _ if record.bytes > MAX_RECORD_BYTES => return Err(window.too_large()),
                Event::Text(text) => record.text(&text),
                Event::CData(text) => record.text(&text),
                Event::GeneralRef(name) if !record.open.is_empty() => match self.entities.resolve(&name, &mut [0; 4]) {
                    Some(text) => record.append(text.as_bytes()),
                    None => record.flaw = Some((UNKNOWN_ENTITY, excerpt(format!("&{};", &*name).as_bytes()))),
                },
                Event::Eof => return Err(cut_off(window)),
                _ => {}
            }
        }
        let window = self.parser.get_ref();
        if record.bytes > MAX_RECORD_BYTES {
            return Err(window.too_large());
        }
        let flaw = record.flaw.take();
        if flaw.is_some() {
            record.output.values.doubt();
        }
        let flaw = flaw.as_ref().map(|(reason, excerpt)| Flaw { reason, excerpt, lines: 1 });
        record.output.push("", window.lines.current, flaw)
    }
}

const UNKNOWN_ENTITY: &str = "an entity is undeclared, invalid or external";

/// Follows the spec's paths through one record.
struct Record<'a, 'o> {
    root: &'a Node,
    output: &'a mut Output<'o>,
    /// The nodes that the open elements match, outermost first.
    nodes: Vec<&'a Node>,
    /// The cells that are taking text.
    open: Vec<Target>,
    /// Per open element, where its share of `nodes` and of `open` begins.
    marks: Vec<(usize, usize)>,
    /// Room for an attribute's name as a step of a path.
    name: String,
    /// The size of the cells, which entities can make larger than the record's text.
    bytes: usize,
    flaw: Option<(&'static str, String)>,
}

impl<'a> Record<'a, '_> {
    fn start(&mut self, tag: &BytesStart, entities: &Entities) {
        self.output.values.start_record();
        self.bytes = 0;
        self.marks.push((0, 0));
        self.enter(self.root, tag, entities);
    }

    fn open(&mut self, tag: &BytesStart, entities: &Entities) {
        let parents = self.marks.last().map_or(0, |mark| mark.0)..self.nodes.len();
        self.marks.push((self.nodes.len(), self.open.len()));
        for parent in parents {
            if let Some(node) = self.nodes[parent].child(tag.name().into_inner(), &mut self.output.unused) {
                self.enter(node, tag, entities);
            }
        }
    }

    fn enter(&mut self, node: &'a Node, tag: &BytesStart, entities: &Entities) {
        for &target in &node.targets {
            if !std::mem::replace(&mut self.output.values.slot(target).is_set, true) {
                self.open.push(target);
            }
        }
        for (scope, paths) in &node.lists {
            self.output.values.start_element(*scope);
            self.enter(paths, tag, entities);
        }
        if !node.children.is_empty() {
            self.nodes.push(node);
            self.attributes(node, tag, entities);
        }
    }

    fn attributes(&mut self, node: &Node, tag: &BytesStart, entities: &Entities) {
        for attribute in tag.attributes().with_checks(false) {
            let Ok(attribute) = attribute else {
                self.flaw = Some(("an attribute is malformed", excerpt(tag.as_bytes())));
                return;
            };
            self.name.clear();
            self.name.extend(["@", attribute.key.into_inner()]);
            let Some(child) = node.child(&self.name, &mut self.output.unused) else { continue };
            for &target in &child.targets {
                let slot = self.output.values.slot(target);
                if !std::mem::replace(&mut slot.is_set, true) && self.bytes <= MAX_RECORD_BYTES {
                    if !entities.unescape(&attribute.value, &mut slot.bytes) {
                        self.flaw = Some((UNKNOWN_ENTITY, excerpt(attribute.value.as_bytes())));
                    }
                    self.bytes += slot.bytes.len();
                }
            }
        }
    }

    fn close(&mut self) {
        let (nodes, open) = self.marks.pop().unwrap_or_default();
        self.nodes.truncate(nodes);
        self.open.truncate(open);
    }

    /// Adds literal text, whose line ends XML defines to be LF.
    #[inline]
    fn text(&mut self, text: &str) {
        if self.open.is_empty() {
        } else if memchr::memchr(b'\r', text.as_bytes()).is_none() {
            self.append(text.as_bytes());
        } else {
            self.append(text.replace("\r\n", "\n").replace('\r', "\n").as_bytes());
        }
    }

    #[inline]
    fn append(&mut self, text: &[u8]) {
        self.bytes += text.len();
        for &target in &self.open {
            self.output.values.slot(target).bytes.extend_from_slice(text);
        }
    }
}

/// Whether `records` is the element's name, with or without its prefix, or the end of its path.
fn is_record(records: &str, parent: &str, name: &str) -> bool {
    let mut path = steps(parent).chain(steps(name)).rev();
    let is_named =
        |step: &str, name: &str| name == step || name.split_once(':').is_some_and(|(_, local)| local == step);
    steps(records).rev().all(|step| path.next().is_some_and(|name| is_named(step, name)))
}

fn invalid(window: &Window, error: &quick_xml::Error) -> Error {
    let served = window.served();
    match error {
        quick_xml::Error::Io(error) => from_io(window.name, error),
        quick_xml::Error::Encoding(_) => {
            window.not_utf8(std::str::from_utf8(served).err().map_or(served.len(), |error| error.valid_up_to()))
        }
        _ => window.error_at(
            served.len(),
            format!("the XML is cut off or invalid: {}", excerpt(error.to_string().as_bytes())),
        ),
    }
}

fn cut_off(window: &Window) -> Error {
    window.error_at(usize::MAX, "the file ends before its XML does").advise("Ask the vendor for a whole file.")
}
