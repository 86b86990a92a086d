//! An ordered map whose clones share their nodes. Cloning takes constant time, and a change copies
//! only the path to its key.
//!
//! It is a treap (Aragon and Seidel, 1989): a binary search tree that is also a heap of random
//! priorities, which keeps its expected depth logarithmic whatever the keys are.

use std::borrow::Borrow;
use std::cmp::Ordering;

use latchwork_facade::sync::unmodelled::Arc;
use xxhash_rust::xxh3::xxh3_64;

type Link<K, V> = Option<Arc<Node<K, V>>>;

#[derive(Clone)]
struct Node<K, V> {
    key: K,
    value: V,
    /// No lower than that of any node below.
    priority: u64,
    left: Link<K, V>,
    right: Link<K, V>,
}

#[derive(Clone)]
pub(super) struct PersistentMap<K, V> {
    root: Link<K, V>,
    len: usize,
    /// How many inserts there have been. Its hash is the next priority.
    inserts: u64,
}

impl<K, V> Default for PersistentMap<K, V> {
    fn default() -> Self {
        Self { root: None, len: 0, inserts: 0 }
    }
}

impl<K: Ord + Clone, V: Clone> PersistentMap<K, V> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let mut node = self.root.as_deref()?;
        loop {
            node = match key.cmp(node.key.borrow()) {
                Ordering::Less => node.left.as_deref()?,
                Ordering::Equal => return Some(&node.value),
                Ordering::Greater => node.right.as_deref()?,
            };
        }
    }

    /// Adds an entry, and returns true. Returns false, and changes nothing, if the key is there.
    pub(super) fn insert(&mut self, key: K, value: V) -> bool {
        if self.get(&key).is_some() {
            return false;
        }
        let priority = xxh3_64(&self.inserts.to_le_bytes());
        let (lower, higher) = split(self.root.take(), &|other| *other < key);
        let node = Node { key, value, priority, left: None, right: None };
        self.root = join(join(lower, Some(Arc::new(node))), higher);
        self.len += 1;
        self.inserts += 1;
        true
    }

    pub(super) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q)
    where
        K: Borrow<Q>,
    {
        let (lower, rest) = split(self.root.take(), &|other| other.borrow() < key);
        let (removed, higher) = split(rest, &|other| other.borrow() == key);
        self.root = join(lower, higher);
        self.len -= usize::from(removed.is_some());
    }

    /// Returns the entries in order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.iter_after(|_| false)
    }

    /// Returns the entries in order, after the first ones, for whose keys `is_skipped` holds.
    pub(super) fn iter_after(
        &self,
        is_skipped: impl Fn(&K) -> bool,
    ) -> impl Iterator<Item = (&K, &V)> {
        let mut ancestors = Vec::new();
        let mut next = self.root.as_deref();
        std::iter::from_fn(move || {
            while let Some(node) = next {
                if is_skipped(&node.key) {
                    next = node.right.as_deref();
                } else {
                    ancestors.push(node);
                    next = node.left.as_deref();
                }
            }
            let node = ancestors.pop()?;
            next = node.right.as_deref();
            Some((&node.key, &node.value))
        })
    }
}

/// Splits a tree into the first keys, for which `is_lower` holds, and the rest.
fn split<K: Clone, V: Clone>(
    tree: Link<K, V>,
    is_lower: &impl Fn(&K) -> bool,
) -> (Link<K, V>, Link<K, V>) {
    let Some(mut top) = tree else { return (None, None) };
    let node = Arc::make_mut(&mut top);
    if is_lower(&node.key) {
        let (lower, higher) = split(node.right.take(), is_lower);
        node.right = lower;
        (Some(top), higher)
    } else {
        let (lower, higher) = split(node.left.take(), is_lower);
        node.left = higher;
        (lower, Some(top))
    }
}

/// Joins two trees. Every key in `lower` must be below those in `higher`.
fn join<K: Clone, V: Clone>(lower: Link<K, V>, higher: Link<K, V>) -> Link<K, V> {
    match (lower, higher) {
        (None, only) | (only, None) => only,
        (Some(mut lower), Some(higher)) if lower.priority > higher.priority => {
            let node = Arc::make_mut(&mut lower);
            node.right = join(node.right.take(), Some(higher));
            Some(lower)
        }
        (lower, Some(mut higher)) => {
            let node = Arc::make_mut(&mut higher);
            node.left = join(lower, node.left.take());
            Some(higher)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_clone_keeps_the_entries_that_it_had() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut map = PersistentMap::default();
        let mut model = BTreeMap::new();
        let mut clones = Vec::new();
        for value in 0..2000 {
            let key = random.u8(..100);
            if random.bool() {
                assert_eq!(map.insert(key, value), *model.entry(key).or_insert(value) == value);
            } else {
                map.remove(&key);
                model.remove(&key);
            }
            clones.push((map.clone(), model.clone()));
        }
        for (map, model) in clones {
            let key = random.u8(..100);
            assert!(map.iter().eq(&model) && map.len() == model.len());
            assert!(map.iter_after(|&other| other < key).eq(model.range(key..)));
            assert_eq!(map.get(&key), model.get(&key));
        }
    }

    #[test]
    fn ascending_keys_leave_it_shallow() {
        fn depth(link: &Link<u32, ()>) -> usize {
            link.as_ref().map_or(0, |node| 1 + depth(&node.left).max(depth(&node.right)))
        }
        let mut map = PersistentMap::default();
        (0..10_000).for_each(|key| _ = map.insert(key, ()));
        assert!(depth(&map.root) < 40);
    }
}
