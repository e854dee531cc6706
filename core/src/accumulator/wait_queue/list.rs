//! Doubly linked lists through the entries of a [`Slab`]. An entry joins or leaves one in constant
//! time, with no allocation.

use slab::Slab;

/// An entry's neighbours in one list.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Links {
    previous: Option<usize>,
    next: Option<usize>,
}

impl Links {
    pub(super) fn is_first(self) -> bool {
        self.previous.is_none()
    }
}

/// An entry that can be in several lists at once, one of each kind.
pub(super) trait Listed {
    fn links(&mut self, kind: usize) -> &mut Links;
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct List<const KIND: usize> {
    first: Option<usize>,
    last: Option<usize>,
    len: usize,
}

impl<const KIND: usize> List<KIND> {
    pub(super) fn first(&self) -> Option<usize> {
        self.first
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Adds the entry at the end. It must be in no other list of this kind.
    pub(super) fn push(&mut self, entries: &mut Slab<impl Listed>, key: usize) {
        *entries[key].links(KIND) = Links { previous: self.last, next: None };
        match self.last.replace(key) {
            Some(last) => entries[last].links(KIND).next = Some(key),
            None => self.first = Some(key),
        }
        self.len += 1;
    }

    /// Takes out an entry that is in this list, and says whether it was the first.
    pub(super) fn remove(&mut self, entries: &mut Slab<impl Listed>, key: usize) -> bool {
        let links = *entries[key].links(KIND);
        self.unlink(entries, links);
        links.is_first()
    }

    /// Takes out the entry that has, or until just now had, these links.
    pub(super) fn unlink(&mut self, entries: &mut Slab<impl Listed>, links: Links) {
        let Links { previous, next } = links;
        match previous {
            Some(previous) => entries[previous].links(KIND).next = next,
            None => self.first = next,
        }
        match next {
            Some(next) => entries[next].links(KIND).previous = previous,
            None => self.last = previous,
        }
        self.len -= 1;
    }

    /// Moves the first entry to the end, and returns it.
    pub(super) fn rotate(&mut self, entries: &mut Slab<impl Listed>) -> Option<usize> {
        let key = self.first?;
        self.remove(entries, key);
        self.push(entries, key);
        Some(key)
    }
}
