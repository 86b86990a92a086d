//! Lock-free linked lists: Treiber's stack, and Michael and Scott's queue.
//!
//! The nodes are in an arena and are never reused, which stands in for a reclamation scheme. Item
//! `n` goes in node `n`. The threads share out the items, and each pushes its share and pops one.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::primitives::AtomicUsize;
use super::support::{Data, assert_each_once, in_parallel};

/// No link points to node 0, which is the queue's first dummy.
const NULL: usize = 0;

struct Node {
    item: Data,
    next: AtomicUsize,
}

fn arena(items: usize) -> Vec<Node> {
    (0..=items).map(|_| Node { item: Data::new(0), next: AtomicUsize::new(NULL) }).collect()
}

trait List: Send + Sync + 'static {
    fn push(&self, item: usize);
    fn pop(&self) -> Option<usize>;
}

fn push_and_pop(list: impl List, threads: usize, items: usize) {
    let (list, took) = in_parallel(list, threads, move |list, me| {
        (me + 1..=items).step_by(threads).for_each(|item| list.push(item));
        Vec::from_iter(list.pop())
    });
    assert_each_once(took, || list.pop(), items);
}

struct Stack {
    top: AtomicUsize,
    nodes: Vec<Node>,
}

impl List for Stack {
    fn push(&self, item: usize) {
        let node = &self.nodes[item];
        node.item.set(item);
        let mut top = self.top.load(Relaxed);
        loop {
            node.next.store(top, Relaxed);
            match self.top.compare_exchange(top, item, Release, Relaxed) {
                Ok(_) => return,
                Err(newer) => top = newer,
            }
        }
    }

    fn pop(&self) -> Option<usize> {
        let mut top = self.top.load(Acquire);
        while top != NULL {
            let node = &self.nodes[top];
            match self.top.compare_exchange_weak(top, node.next.load(Relaxed), Acquire, Acquire) {
                Ok(_) => return Some(node.item.get()),
                Err(newer) => top = newer,
            }
        }
        None
    }
}

pub(super) fn treiber_stack(threads: usize, items: usize) {
    push_and_pop(Stack { top: AtomicUsize::new(NULL), nodes: arena(items) }, threads, items);
}

struct Queue {
    /// The dummy node, whose successor holds the oldest item.
    head: AtomicUsize,
    /// The last node, or the one before it. No node is freed, so `head` may safely pass it.
    tail: AtomicUsize,
    nodes: Vec<Node>,
}

impl List for Queue {
    fn push(&self, item: usize) {
        self.nodes[item].item.set(item);
        loop {
            let tail = self.tail.load(Acquire);
            let linked = self.nodes[tail].next.compare_exchange(NULL, item, Release, Acquire);
            // The tail moves on to whichever node was linked, even if that is another thread's.
            _ = self.tail.compare_exchange(tail, linked.err().unwrap_or(item), Release, Relaxed);
            if linked.is_ok() {
                return;
            }
        }
    }

    fn pop(&self) -> Option<usize> {
        let mut head = self.head.load(Acquire);
        loop {
            let next = self.nodes[head].next.load(Acquire);
            if next == NULL {
                return None;
            }
            match self.head.compare_exchange(head, next, Release, Acquire) {
                Ok(_) => return Some(self.nodes[next].item.get()),
                Err(newer) => head = newer,
            }
        }
    }
}

pub(super) fn michael_scott_queue(threads: usize, items: usize) {
    let queue = Queue { head: AtomicUsize::new(0), tail: AtomicUsize::new(0), nodes: arena(items) };
    push_and_pop(queue, threads, items);
}
