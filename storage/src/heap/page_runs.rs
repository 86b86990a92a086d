//! A set of page numbers that is kept as runs of consecutive pages, so that a scan can step over a
//! run of any length at once.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(super) struct PageRuns {
    /// Maps each run's first page to the page after its last. No two runs touch.
    ends: BTreeMap<u32, u32>,
    len: u32,
}

impl PageRuns {
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn run_of(&self, page: u32) -> Option<Range<u32>> {
        let (&start, &end) = self.ends.range(..=page).next_back()?;
        (page < end).then_some(start..end)
    }

    /// Adds the page, and returns the run that it is then in.
    pub(super) fn insert(&mut self, page: u32) -> Range<u32> {
        self.run_of(page).unwrap_or_else(|| {
            let before = page.checked_sub(1).and_then(|before| self.run_of(before));
            let start = before.map_or(page, |run| run.start);
            let end = self.ends.remove(&(page + 1)).unwrap_or(page + 1);
            self.ends.insert(start, end);
            self.len += 1;
            start..end
        })
    }

    pub(super) fn remove(&mut self, page: u32) {
        let Some(run) = self.run_of(page) else { return };
        self.ends.remove(&run.start);
        let parts = [run.start..page, page + 1..run.end].into_iter();
        self.ends.extend(parts.filter(|part| !part.is_empty()).map(|part| (part.start, part.end)));
        self.len -= 1;
    }
}

#[test]
fn a_run_is_all_the_consecutive_pages_in_the_set() {
    let mut random = fastrand::Rng::with_seed(0);
    let mut runs = PageRuns::default();
    let mut model = [false; 20];
    for _ in 0..2000 {
        let page = random.usize(1..19);
        model[page] = random.u8(..3) > 0;
        if model[page] {
            let start = model[..page].iter().rposition(|is_in| !is_in).unwrap() + 1;
            let end = page + model[page..].iter().position(|is_in| !is_in).unwrap();
            assert_eq!(runs.insert(page as u32), start as u32..end as u32);
        } else {
            runs.remove(page as u32);
        }
        assert_eq!(runs.len() as usize, model.iter().filter(|&&is_in| is_in).count());
    }
}
