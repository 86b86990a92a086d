//! Estimates how many entries a range of keys holds, without reading them.
//!
//! It descends to both ends of the range, and counts the entries in those two leaves. Each subtree
//! that lies wholly between the two paths is taken to be as large as a few of them that are
//! sampled. So the answer is exact for a range of a few leaves, and the cost depends only on the
//! tree's height.
//!
//! The latches are a search's: one node at a time, moving right past splits and deletions. A change
//! meanwhile can only make the estimate worse.

use latchwork_facade::mark;
use smallvec::SmallVec;

use super::BTreeHandle;
use super::node::{FIRST, Node};
use super::search::{Search, Seek};
use crate::buffer::PageRead;
use crate::error::Result;

/// How many subtrees are sampled in the node where the paths to the two ends part. Leaves differ,
/// since one of posting lists holds many times the entries of one with distinct keys.
const SAMPLES: usize = 3;

/// The keys from `from` up to, but not including, `to`, as they bear on one subtree. An end is
/// `None` if it lies outside that subtree.
#[derive(Clone, Copy, Default)]
struct Ends<'k> {
    from: Option<&'k [u8]>,
    to: Option<Seek<'k>>,
}

impl BTreeHandle {
    /// Estimates the number of entries with keys from `from` up to, but not including, `to`. Once
    /// the number has passed `limit`, it may stop and return what it has so far.
    pub fn estimate(&self, from: &[u8], to: Option<&[u8]>, limit: u64) -> Result<u64> {
        let _reading = self.reader.begin();
        let to = to.map_or(Seek::End, |key| Seek::Before(key, 0));
        self.estimate_under(self.root()?, Ends { from: Some(from), to: Some(to) }, limit)
    }

    fn estimate_under(&self, node: Node<PageRead<'_>>, ends: Ends<'_>, limit: u64) -> Result<u64> {
        let Some(below) = node.header.level.checked_sub(1) else { return node.count(ends, limit) };
        let first = ends.from.map_or(Ok(FIRST), |key| node.place_of_child(Seek::At(key, 0)))?;
        let last = node.place_of_child(ends.to.unwrap_or(Seek::End))?.max(first);

        // Each visit is a child, the ends that lie in it, and how many children it stands for.
        let mut visits = SmallVec::<[_; SAMPLES + 2]>::new();
        if first == last {
            visits.push((node.child(first)?, ends, 1));
        } else {
            let mut whole = first..last + 1;
            if ends.from.is_some() {
                visits.push((node.child(first)?, Ends { to: None, ..ends }, 1));
                whole.start += 1;
            }
            if ends.to.is_some() {
                visits.push((node.child(last)?, Ends { from: None, ..ends }, 1));
                whole.end -= 1;
            }
            let samples = whole.len().min(if visits.len() == 2 { SAMPLES } else { 1 });
            for sample in 0..samples {
                mark!("subtree sampled");
                let [start, end] = [sample, sample + 1].map(|it| whole.len() * it / samples);
                let child = node.child(whole.start + start.midpoint(end))?;
                visits.push((child, Ends::default(), (end - start) as u64));
            }
        }
        drop(node);

        let mut total = 0u64;
        for (child, ends, weight) in visits {
            let Some(room) = limit.checked_sub(total) else { break };
            let mut search = Search::new(Seek::At(ends.from.unwrap_or_default(), 0));
            let child = self.move_right(self.node(child, below, 0)?, &mut search)?;
            let entries = self.estimate_under(child, ends, room / weight)?;
            // An emptied leaf still has to be read, so a run of them must not look free.
            let entries = if weight > 1 { entries.max(1) } else { entries };
            total = total.saturating_add(entries.saturating_mul(weight));
        }
        Ok(total)
    }
}

impl Node<PageRead<'_>> {
    /// Counts a leaf's entries between the ends, stopping once there are more than `limit`.
    fn count(&self, ends: Ends<'_>, limit: u64) -> Result<u64> {
        let start =
            ends.from.map_or(Ok(FIRST), |key| self.place_after(FIRST, Seek::Before(key, 0)));
        let mut total = 0;
        for place in start?..self.place_after(FIRST, ends.to.unwrap_or(Seek::End))? {
            total += self.item(place)?.row_count() as u64;
            if total > limit {
                break;
            }
        }
        Ok(total)
    }
}
