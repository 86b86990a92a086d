//! Deleting an empty leaf. Its range goes to its right sibling, so it must not be its parent's last
//! child, unless it is the only one and the parent goes too. The caller holds the vacuum lock.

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
    /// Redirects the downlink, if the leaf can go. `seek` is within its range, which starts at `low`.
    ///
    /// The leaf's latch keeps it from splitting, so an ancestor with no other child gains none.
    pub(super) fn cut_off<'a>(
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
            .commit()
    }

    /// The pages that are cut off, top first with their levels, and the bound that they started at.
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
                .commit()?;
            drop((left, node));
            if level > 0 {
                mark!("inner node deleted");
            }
            mark!("page deleted");
            self.reader.horizon.advance(self.session.last_record());
            // Under the metapage, or a summary of the map could leave the page out.
            self.tree.free_space.hint(self.session.last_record(), number);
        }
        Ok(())
    }

    /// No other deletion can be in progress, so this is the node whose range ends at `low`.
    fn left_of(&self, number: PageNumber, level: u8, low: &Bound) -> Result<WritableNode<'_>> {
        let left = self.find_for_write(level, &mut Search::new(Seek::Before(&low.key, low.row)))?;
        if left.header.right() != Some(number) {
            let detail = "its range ends where a deleted node's began, but it links to another";
            return Err(left.damage(Rule::SiblingsLinked, detail));
        }
        Ok(left)
    }
}
