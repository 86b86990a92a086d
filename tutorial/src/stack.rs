//! A lock-free stack that any thread pushes to, and any thread empties in one go.
//!
//! Taking everything at once is what makes it safe to free nodes: nobody else can reach them.

use std::marker::PhantomData;
use std::ptr;

use latchwork_facade::alloc::{allocate, deref, free};
use latchwork_facade::cell::UnsafeCell;
use latchwork_facade::seeded_bug;
use latchwork_facade::sync::Label;
use latchwork_facade::sync::atomic::AtomicPtr;
use latchwork_facade::sync::atomic::Ordering::{Acquire, Relaxed, Release};

struct Node<T> {
    value: T,
    next: UnsafeCell<*mut Node<T>>,
}

pub struct Stack<T> {
    top: AtomicPtr<Node<T>>,
    owns: PhantomData<T>,
}

// SAFETY: values move between threads, and are never shared.
unsafe impl<T: Send> Sync for Stack<T> {}

impl<T> Stack<T> {
    pub const fn new() -> Self {
        const TOP: Label = Label::new("top").values(|node| match node {
            0 => "null".into(),
            _ => format!("Node {node}"),
        });
        Self { top: AtomicPtr::new(ptr::null_mut()).labelled(TOP), owns: PhantomData }
    }

    pub fn push(&self, value: T) {
        let next = UnsafeCell::new(ptr::null_mut()).labelled(Label::new("next"));
        let node = allocate(Node { value, next });
        let mut top = self.top.load(Relaxed);
        loop {
            // SAFETY: nobody else has the node until the swap succeeds.
            unsafe { deref(node).next.with_mut(|next| *next = top) };
            let swapped = if seeded_bug!("stack/relaxed-push") {
                // Wrong: whoever takes the node may find it unwritten.
                self.top.compare_exchange_weak(top, node, Relaxed, Relaxed)
            } else {
                self.top.compare_exchange_weak(top, node, Release, Relaxed)
            };
            match swapped {
                Ok(_) => return,
                Err(newer) => top = newer,
            }
        }
    }

    /// Newest first.
    pub fn take_all(&self) -> Vec<T> {
        let mut node = self.top.swap(ptr::null_mut(), Acquire);
        let mut values = Vec::new();
        while !node.is_null() {
            // SAFETY: the swap made every node on the list ours alone.
            let Node { value, next } = unsafe { free(node) };
            values.push(value);
            node = next.into_inner();
        }
        values
    }
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for Stack<T> {
    fn drop(&mut self) {
        if !seeded_bug!("stack/nodes-kept") {
            self.take_all();
        }
    }
}
