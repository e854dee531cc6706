//! An intrusive stack: any thread pushes a node without allocating, and a consumer takes all the
//! nodes at once.
//!
//! Nothing pops a single node from the shared head, so there is no ABA problem. A node's `listed`
//! flag keeps it in one stack at a time. Pushing and taking both swap that flag, so the thread that
//! takes a node also sees what was written before a push that found the node already listed.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::Arc;

use crate::base::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::base::sync::atomic::{AtomicBool, AtomicPtr};

/// A type that can be a node of a [`Stack`]. Implement it with `impl_linked!`.
///
/// # Safety
/// `link` must always return the same [`Link`] for one node, and never that of another node.
/// The stack stores owning pointers in the link, and trusts what it reads back.
pub(crate) unsafe trait Linked: Sized {
    fn link(&self) -> &Link<Self>;
}

/// Implements [`Linked`] for a struct, given the name of its [`Link`] field.
macro_rules! impl_linked {
    ($node:ty, $field:ident) => {
        #[allow(unsafe_code)]
        // SAFETY: the link is stored inside the node, so it is always the same and is not shared.
        unsafe impl $crate::buffer::stack::Linked for $node {
            fn link(&self) -> &$crate::buffer::stack::Link<Self> {
                // These two lines compile only if the field is the struct's own, and is a link
                // itself and not a pointer to one.
                let Self { $field: link, .. } = self;
                let _: *const $crate::buffer::stack::Link<Self> = &raw const *link;
                link
            }
        }
    };
}
pub(crate) use impl_linked;

/// The part of a node that a [`Stack`] uses.
#[derive(Debug)]
pub(crate) struct Link<T> {
    next: AtomicPtr<T>,
    listed: AtomicBool,
}

impl<T> Link<T> {
    pub(crate) fn new() -> Self {
        Self { next: AtomicPtr::new(ptr::null_mut()), listed: AtomicBool::new(false) }
    }
}

#[derive(Debug)]
pub(crate) struct Stack<T: Linked> {
    head: AtomicPtr<T>,
    owns: PhantomData<Arc<T>>,
}

impl<T: Linked> Stack<T> {
    /// The head of a closed stack. No allocation has this address.
    const CLOSED: *mut T = ptr::without_provenance_mut(1);

    pub(crate) fn new() -> Self {
        Self { head: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }

    /// Adds `node`, unless it is listed already. A closed stack drops it.
    pub(crate) fn push(&self, node: Arc<T>) {
        if node.link().listed.swap(true, AcqRel) {
            return;
        }
        let node = Arc::into_raw(node).cast_mut();
        let link_to = |head: *mut T| {
            // SAFETY: the node is not in the stack yet, so the count that `into_raw` left is still
            // ours and keeps it alive.
            unsafe { &*node }.link().next.store(head, Relaxed);
            (head != Self::CLOSED).then_some(node)
        };
        if self.head.fetch_update(Release, Relaxed, link_to).is_err() {
            // SAFETY: the stack is closed, so it did not take over the count that `into_raw` left.
            drop(unsafe { Arc::from_raw(node) });
        }
    }

    /// Takes every node, oldest first.
    pub(crate) fn take_all(&self) -> Chain<T> {
        let empty = |head: *mut T| (!head.is_null() && head != Self::CLOSED).then(ptr::null_mut);
        match self.head.fetch_update(Acquire, Relaxed, empty) {
            // SAFETY: the exchange removed the whole list from the stack, so no other thread has
            // it, and `push` left one reference count for each node.
            Ok(head) => unsafe { Chain::reversed(head) },
            Err(_) => Chain::default(),
        }
    }

    /// Drops every node, and every node that is pushed from now on.
    pub(crate) fn close(&self) {
        let head = self.head.swap(Self::CLOSED, Acquire);
        if head != Self::CLOSED {
            // SAFETY: the swap removed the whole list from the stack, so no other thread has it,
            // and `push` left one reference count for each node.
            drop(unsafe { Chain::reversed(head) });
        }
    }
}

impl<T: Linked> Drop for Stack<T> {
    fn drop(&mut self) {
        self.close();
    }
}

/// Nodes taken from a [`Stack`].
pub(crate) struct Chain<T: Linked>(Option<Arc<T>>);

impl<T: Linked> Chain<T> {
    /// # Safety
    /// The caller owns the list at `newest`, with one reference count for each node.
    unsafe fn reversed(mut newest: *mut T) -> Self {
        let mut oldest = ptr::null_mut();
        // SAFETY: the pointer is null or a node of the list, for which the caller has a count.
        while let Some(node) = unsafe { newest.as_ref() } {
            let older = node.link().next.load(Relaxed);
            node.link().next.store(oldest, Relaxed);
            (oldest, newest) = (newest, older);
        }
        // SAFETY: the list at `oldest` has the caller's nodes and counts, in the other order.
        unsafe { Self::adopt(oldest) }
    }

    /// # Safety
    /// The caller owns the list at `first`, with one reference count for each node.
    unsafe fn adopt(first: *mut T) -> Self {
        // SAFETY: the pointer came from `into_raw` in `push`, and its count is the caller's.
        Self((!first.is_null()).then(|| unsafe { Arc::from_raw(first) }))
    }
}

impl<T: Linked> Default for Chain<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Linked> Iterator for Chain<T> {
    type Item = Arc<T>;

    fn next(&mut self) -> Option<Arc<T>> {
        let node = self.0.take()?;
        // SAFETY: the node is still listed, so no push has changed its link. That leads to the rest
        // of the list, which this chain owns.
        *self = unsafe { Self::adopt(node.link().next.load(Relaxed)) };
        node.link().listed.swap(false, AcqRel);
        Some(node)
    }
}

impl<T: Linked> Drop for Chain<T> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
