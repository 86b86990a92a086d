//! The structure check of the pool: its mapping and its frames must agree.

use std::collections::BTreeMap;

use super::Pool;
use super::mapping::MappedPage;
use crate::damage::{Damage, Rule};

impl Pool {
    /// Checks the mapping, and its entries against the frames. Safe while others use the pool.
    pub fn check(&self) -> Vec<Damage> {
        let mut mismatches = Vec::new();
        let mut found = self.mapping.check(&mut |entries| mismatches = self.mismatches(entries));
        found.append(&mut mismatches);
        found
    }

    /// Reports each page that is mapped twice, or whose entry, frame header and tag do not all
    /// agree.
    fn mismatches(&self, entries: &[MappedPage]) -> Vec<Damage> {
        let mut frames = BTreeMap::new();
        let mut found = Vec::new();
        let headers = Vec::from_iter(self.frames.iter().map(|frame| *frame.header.lock()));
        for &(frame, page) in entries {
            if frames.insert(page, frame).is_some() {
                found.push((page, format!("it is mapped a second time, to frame {}", frame.0)));
            } else if headers.get(frame.0 as usize) != Some(&Some(page)) {
                found.push((
                    page,
                    format!("it is mapped to frame {}, which is not its own", frame.0),
                ));
            }
        }
        for (frame, held) in self.frames.iter().zip(headers) {
            let tag = frame.mapped_tag();
            if let Some(page) = held.or(tag).filter(|_| tag != held) {
                found.push((
                    page,
                    format!("frame {} has a header and a tag that disagree", frame.id.0),
                ));
            }
            if let Some(page) = held.filter(|page| frames.get(page) != Some(&frame.id)) {
                found.push((page, format!("frame {} holds it, but its entry is lost", frame.id.0)));
            }
        }
        found
            .into_iter()
            .map(|(page, detail)| page.damage(Rule::MappingMatchesFrames, detail))
            .collect()
    }
}
