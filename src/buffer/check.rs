use super::Pool;
use crate::damage::{Damage, Rule};

impl Pool {
    /// Checks the mapping against the frames. Safe while others use the pool.
    pub(crate) fn check(&self) -> Vec<Damage> {
        self.table.inspect(|chains| {
            let (mut strays, mut mismatches) = (Vec::new(), Vec::new());
            for (bucket, chain) in chains.iter().enumerate() {
                for (position, &(frame, page)) in chain.iter().enumerate() {
                    let (home, number) = (self.table.bucket_of(page), frame.0);
                    if home != bucket {
                        let detail =
                            format!("frame {number} of bucket {home} is on chain {bucket}");
                        strays.push(page.damage(Rule::ChainStaysInBucket, detail));
                    } else if chain[..position].iter().any(|&(_, earlier)| earlier == page) {
                        let detail = format!("it is mapped a second time, to frame {number}");
                        mismatches.push(page.damage(Rule::MappingMatchesFrames, detail));
                    } else if *self.frame(frame).header.lock() != Some(page) {
                        let detail =
                            format!("it is mapped to frame {number}, which is not its own");
                        mismatches.push(page.damage(Rule::MappingMatchesFrames, detail));
                    }
                }
            }
            for frame in &self.frames {
                let Some(page) = *frame.header.lock() else { continue };
                if !chains[self.table.bucket_of(page)].contains(&(frame.id, page)) {
                    let detail = format!("frame {} holds it, but its entry is lost", frame.id.0);
                    mismatches.push(page.damage(Rule::MappingMatchesFrames, detail));
                }
            }
            strays.into_iter().chain(mismatches).collect()
        })
    }

    #[cfg(feature = "internals")]
    pub(crate) fn pinned_frames(&self) -> usize {
        self.frames.iter().filter(|frame| frame.state().pins() > 0).count()
    }

    #[cfg(feature = "internals")]
    pub(crate) fn mapping_bucket(&self, page: crate::page::PageId) -> usize {
        self.table.bucket_of(page)
    }
}
