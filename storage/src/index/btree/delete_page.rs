//! Deleting an empty leaf (rule 5 in `btree`). The caller holds the tree's vacuum lock.
//!
//! The leaf's range passes to its right sibling, which must therefore have the same parent. So a
//! parent's last child is not deleted, unless it is the only child and the parent is deleted too.
//!
//! `detach_from_parent` cuts the pages off from above, and `unlink_dying` takes each out of its
//! level. The metapage records the progress, so that the work can resume after a crash.

use latchwork_facade::mark;

use super::BTreeHandle;
use super::edit::TreeEdit;
use super::node::{BTreeMeta, FIRST, Node, NodeState};
use super::search::{Search, Seek, WritableNode};
use super::tuple::{self, Bound, Tuple};
use crate::buffer::{PageRead, PageWrite};
use crate::damage::Rule;
use crate::error::Result;
use crate::page::PageNumber;

impl BTreeHandle {
    /// Begins to delete an empty leaf, or does nothing if it cannot be deleted. `seek` is a
    /// position within the leaf's range, and `low` is the range's lower bound.
    ///
    /// This climbs to the topmost ancestor that has no other leaf below it, which may be the leaf
    /// itself. One record then gives that node's range to its right sibling (the *heir*) in their
    /// parent, marks the leaf as dying, and notes the top node in the metapage.
    ///
    /// The leaf stays latched, so it cannot split, and no ancestor on the way can gain a second
    /// child.
    pub(super) fn detach_from_parent<'a>(
        &'a self,
        mut leaf: WritableNode<'a>,
        seek: Seek<'_>,
        low: Bound,
    ) -> Result<()> {
        let mut top = leaf.number();
        let mut top_header = leaf.header;
        let (mut parent, place, heir) = loop {
            let level = top_header.level + 1;

            let parent = self.find_for_write(level, &mut Search::new(seek))?;
            let place = parent.place_of_child(seek)?;
            let next_child =
                (place + 1 < parent.end()).then(|| parent.child(place + 1)).transpose()?;
            match top_header.right() {
                _ if parent.child(place)? != top => return Ok(()),
                Some(heir) if next_child == Some(heir) => {
                    break (parent, place, heir);
                }
                _ if parent.end() == FIRST + 1 && parent.header.right().is_some() => {
                    top = parent.number();
                    top_header = parent.header;
                }
                _ => {
                    mark!("last child kept");
                    return Ok(());
                }
            }
        };
        let (mut metapage, meta) = self.metapage::<PageWrite<'_>>()?;
        let downlink = &tuple::encode([&Tuple::downlink(parent.item(place)?.bound(), heir)]);
        let count = (parent.end() - place).min(2) as u16;
        let items = &tuple::encode([&leaf.item(0)?.to_tuple(), &Tuple::of_bound(low)]);
        let dying = TreeEdit::WriteNode { header: leaf.header.with_state(NodeState::Dying), items };
        self.session
            .change()
            .edit(&mut leaf.page, &dying)
            .edit(
                &mut parent.page,
                &TreeEdit::Splice { place: place as u16, count, items: downlink },
            )
            .edit(
                &mut metapage,
                &TreeEdit::WriteMeta(meta.with_dying(Some((top, top_header.level)))),
            )
            .apply_and_log()
    }

    /// Returns the pages of the deletion in progress that are still linked to their levels, top
    /// first and each with its level, and the lower bound of their old range. The list is empty if
    /// no deletion is in progress.
    pub(super) fn dying_pages(&self) -> Result<(Vec<(PageNumber, u8)>, Bound)> {
        let mut pages = Vec::from_iter(self.metapage::<PageRead<'_>>()?.1.dying());
        while let Some(&(number, level)) = pages.last() {
            let node: Node<PageRead<'_>> = self.node(number, level, 0)?;
            match level.checked_sub(1) {
                Some(below) if node.end() == FIRST + 1 => pages.push((node.child(FIRST)?, below)),
                None if node.state == NodeState::Dying => {
                    return Ok((pages, node.item(FIRST)?.bound()));
                }
                _ => {
                    return Err(
                        node.damage(Rule::DownlinksMatch, "it is being deleted, but is in use")
                    );
                }
            }
        }
        Ok((pages, Bound::default()))
    }

    /// Finishes the deletion in progress, if there is one. For each page, one record links the left
    /// sibling past it, marks it deleted, and moves the metapage's note on to the page below.
    pub(super) fn unlink_dying(&self) -> Result<()> {
        let (pages, low) = self.dying_pages()?;
        for (n, &(number, level)) in pages.iter().enumerate() {
            let mut left =
                (low != Bound::default()).then(|| self.left_of(number, level, &low)).transpose()?;
            let mut node: WritableNode<'_> =
                self.node(number, level, left.as_ref().map_or(0, |left| left.turn + 1))?;
            let (mut metapage, meta) = self.metapage::<PageWrite<'_>>()?;
            let bypass = TreeEdit::SetHeader(
                left.as_ref()
                    .map_or(node.header, |left| left.header)
                    .with_right(node.header.right()),
            );
            let next = pages.get(n + 1);
            let meta = BTreeMeta { free: meta.free.with(number), ..meta.with_dying(next.copied()) };
            let mut change = self.session.change();
            if let Some(left) = &mut left {
                change = change.edit(&mut left.page, &bypass);
            }
            change
                .edit(
                    &mut node.page,
                    &TreeEdit::SetHeader(node.header.with_state(NodeState::Deleted)),
                )
                .edit(&mut metapage, &TreeEdit::WriteMeta(meta))
                .apply_and_log()?;
            drop((left, node));
            if level > 0 {
                mark!("inner node deleted");
            }
            mark!("page deleted");
            self.reader.horizon.advance(self.session.last_record());
            // Add the page to the map while the metapage is still latched. Otherwise `summarise`
            // could rebuild the metapage's summary in between, from a map that lacks the page.
            self.tree.free_space.hint(self.session.last_record(), number);
        }
        Ok(())
    }

    /// Latches the left sibling of the dying node `number`, whose range started at `low`.
    ///
    /// There are no left links, so this searches for the node whose range ends at `low`. That must
    /// be the sibling, because no other deletion can be in progress.
    fn left_of(&self, number: PageNumber, level: u8, low: &Bound) -> Result<WritableNode<'_>> {
        let left = self.find_for_write(level, &mut Search::new(Seek::Before(&low.key, low.row)))?;
        if left.header.right() != Some(number) {
            let detail = "its range ends where a deleted node's began, but it links to another";
            return Err(left.damage(Rule::SiblingsLinked, detail));
        }
        Ok(left)
    }
}
