//! The cells of the record being read, for formats that give them in any order.

use std::ops::Range;

use crate::model::{Batch, CellKind};
use crate::spec::Fields;

/// The most elements in one list of one record.
pub const MAX_ELEMENTS: usize = 100_000;
/// A slot gives back its memory when it has grown beyond this.
const KEPT_BYTES: usize = 16 << 10;

/// Which cell a path fills: `scope` is 0 for the record and 1 more than its index for a list.
#[derive(Clone, Copy)]
pub struct Target {
    pub scope: usize,
    pub index: usize,
}

#[derive(Clone, Default)]
pub struct Slot {
    pub kind: CellKind,
    pub bytes: Vec<u8>,
    /// Unless it is empty, the addresses of the record's text that stand in for `bytes`.
    lent: Range<usize>,
    pub is_set: bool,
}

/// The record, or one of its lists.
#[derive(Default)]
pub struct Scope {
    slots: Vec<Slot>,
    pub elements: usize,
    /// Whether any record so far had this list, even an empty one.
    pub was_found: bool,
    /// Whether any record so far had an element in it.
    pub was_filled: bool,
    /// Per path, whether any element so far had it.
    pub matched: Vec<bool>,
}

/// Reused from record to record, so that reading allocates nothing.
pub struct Values {
    pub scopes: Vec<Scope>,
    /// Whether a list of this record has more than [`MAX_ELEMENTS`].
    pub has_overflowed: bool,
}

impl Values {
    pub fn new(fields: &Fields) -> Self {
        let widths = [fields.paths.len()].into_iter().chain(fields.lists.iter().map(|list| list.paths.len()));
        let scopes = widths.map(|width| Scope { matched: vec![false; width], ..Scope::default() }).collect();
        Self { scopes, has_overflowed: false }
    }

    pub fn start_record(&mut self) {
        self.scopes.iter_mut().for_each(|scope| scope.elements = 0);
        self.has_overflowed = false;
        self.start_element(0);
    }

    /// Adds an empty element, to which the scope's targets then point.
    pub fn start_element(&mut self, scope: usize) {
        let scope = &mut self.scopes[scope];
        (scope.was_found, scope.was_filled) = (true, true);
        self.has_overflowed |= scope.elements == MAX_ELEMENTS;
        scope.elements = MAX_ELEMENTS.min(scope.elements + 1);
        let (width, end) = (scope.matched.len(), scope.elements * scope.matched.len());
        if scope.slots.len() < end {
            scope.slots.resize(end, Slot::default());
        }
        for slot in &mut scope.slots[end - width..end] {
            slot.bytes.clear();
            slot.bytes.shrink_to(KEPT_BYTES);
            (slot.kind, slot.lent, slot.is_set) = (CellKind::Text, 0..0, false);
        }
    }

    /// The target's cell in the newest element. Asking for it counts as a match of its path.
    #[inline]
    pub fn slot(&mut self, target: Target) -> &mut Slot {
        let scope = &mut self.scopes[target.scope];
        scope.matched[target.index] = true;
        &mut scope.slots[(scope.elements - 1) * scope.matched.len() + target.index]
    }

    #[inline]
    pub fn set(&mut self, target: Target, kind: CellKind, bytes: &[u8]) {
        let slot = self.slot(target);
        slot.bytes.clear();
        slot.bytes.extend_from_slice(bytes);
        (slot.kind, slot.lent, slot.is_set) = (kind, 0..0, true);
    }

    /// The same without a copy, for a part of the text that [`Values::write`] will be given.
    #[inline]
    pub fn lend(&mut self, target: Target, kind: CellKind, part: &[u8]) {
        let (slot, start) = (self.slot(target), part.as_ptr().addr());
        slot.bytes.clear();
        (slot.kind, slot.lent, slot.is_set) = (kind, start..start + part.len(), true);
    }

    /// Adds what has been found in other records of the same fields.
    pub fn learn(&mut self, others: &Self) {
        for (own, other) in self.scopes.iter_mut().zip(&others.scopes) {
            own.was_found |= other.was_found;
            own.was_filled |= other.was_filled;
            own.matched.iter_mut().zip(&other.matched).for_each(|(own, other)| *own |= other);
        }
    }

    /// Marks the record's own cells as guesses.
    pub fn doubt(&mut self) {
        self.scopes[0].slots.iter_mut().for_each(|slot| slot.kind = CellKind::Doubtful);
    }

    /// Writes the scopes from `first` on into a record's body.
    pub fn write(&self, first: usize, text: &[u8], batch: &mut Batch) {
        for (index, scope) in self.scopes.iter().enumerate().skip(first) {
            if index > 0 {
                batch.count(scope.elements);
            }
            for slot in &scope.slots[..scope.elements * scope.matched.len()] {
                let lent = || &text[slot.lent.start - text.as_ptr().addr()..][..slot.lent.len()];
                batch.cell(slot.kind, if slot.lent.is_empty() { &slot.bytes } else { lent() });
            }
        }
    }
}
