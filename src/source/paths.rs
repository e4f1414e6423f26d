//! The spec's paths as a tree, which JSON and XML are walked against.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::values::Target;
use crate::spec::Fields;

/// Names are collected for suggestions until this many were seen, repeats included.
const NAMES_SAMPLED: usize = 20_000;

/// One step of one or more paths.
#[derive(Default)]
pub struct Node {
    /// The whole path to here, from the record or from a list's element.
    path: String,
    scope: usize,
    /// The cells that take the value here.
    pub targets: Vec<Target>,
    /// The lists whose elements are here, each as its scope and the paths from an element.
    pub lists: Vec<(usize, Node)>,
    pub children: Vec<(String, Node)>,
    /// The child that was found last, and the sibling that was found after this node. Records mostly
    /// keep the order of their fields, so that is tried first.
    last: Cell<usize>,
    follower: Cell<usize>,
}

impl Node {
    /// The tree of a record.
    pub fn record(fields: &Fields) -> Self {
        let mut root = Self::scope(0, &fields.paths);
        for (scope, list) in (1..).zip(&fields.lists) {
            if let Some(from) = &list.from {
                root.insert(from).lists.push((scope, Self::scope(scope, &list.paths)));
            }
        }
        root
    }

    /// The tree of the paths of one scope.
    pub fn scope(scope: usize, paths: &[String]) -> Self {
        let mut root = Self { scope, ..Self::default() };
        for (index, path) in paths.iter().enumerate() {
            root.insert(path).targets.push(Target { scope, index });
        }
        root
    }

    fn insert(&mut self, path: &str) -> &mut Self {
        steps(path).fold(self, |node, step| {
            let at = node.children.iter().position(|(name, _)| name == step).unwrap_or_else(|| {
                let child = Self { path: join(&node.path, step), scope: node.scope, ..Self::default() };
                node.children.push((step.to_owned(), child));
                node.children.len() - 1
            });
            &mut node.children[at].1
        })
    }

    /// Where a member or element of this name leads. A name with dots takes several steps.
    #[inline]
    pub fn child(&self, name: &str, unused: &mut Unused) -> Option<&Self> {
        let found = self.step(name).or_else(|| name.contains('.').then(|| steps(name).try_fold(self, Self::step))?);
        if found.is_none() {
            unused.note(self, name);
        }
        found
    }

    #[inline]
    fn step(&self, name: &str) -> Option<&Self> {
        // The length and the last byte rule out most names without a call to compare them.
        let is_it =
            |step: &str| step.len() == name.len() && step.as_bytes().last() == name.as_bytes().last() && step == name;
        let follower = &self.children.get(self.last.get())?.1.follower;
        if self.children[follower.get()].0 != name {
            follower.set(self.children.iter().position(|(step, _)| is_it(step))?);
        }
        self.last.set(follower.get());
        Some(&self.children[follower.get()].1)
    }
}

/// A sample of the paths that the feed has and the spec does not use, by scope.
#[derive(Default)]
pub struct Unused {
    pub paths: BTreeSet<(usize, String)>,
    seen: usize,
}

impl Unused {
    #[inline]
    pub fn note(&mut self, parent: &Node, name: &str) {
        if self.seen < NAMES_SAMPLED && name.len() <= 200 {
            self.seen += 1;
            self.paths.insert((parent.scope, join(&parent.path, name)));
        }
    }
}

pub fn steps(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.split('.').filter(|step| !step.is_empty())
}

pub fn join(path: &str, step: &str) -> String {
    if path.is_empty() { step.to_owned() } else { format!("{path}.{step}") }
}
