//! The tree of choices that makes up a search, walked depth first. Which actor runs next and
//! which fault strikes are both choices in it.

use super::frontier::Frontier;
use crate::types::job::Position;
use crate::types::loom_rules::Bookmark;

#[derive(Clone, Copy)]
pub(crate) struct Decision {
    pub taken: usize,
    pub options: usize,
    /// Whether the other options are to be tried.
    pub is_open: bool,
}

/// The same earlier choices led somewhere else.
pub(crate) struct NotDeterministic;

#[derive(Default)]
pub(crate) struct Decisions {
    path: Vec<Decision>,
    next: usize,
    /// For closed decisions on the path, by number: the one other option that is yet to be tried.
    single_options: Vec<(usize, usize)>,
    /// The number of the first decision whose other options have been explored by way of another path.
    closed_from: Option<usize>,
    replayed: Vec<(u32, u32)>,
    /// Chooses each next path, if the tree is sampled and not walked.
    frontier: Option<Frontier>,
}

impl Decisions {
    pub(crate) fn replaying(picks: &[(u32, u32)]) -> Self {
        Self { replayed: picks.to_vec(), ..Self::default() }
    }

    /// Has a row for each decision: the option taken, the number of options, whether it is open, and any
    /// single option.
    pub(crate) fn bookmark(&self) -> Bookmark {
        let row = |(number, it): (usize, &Decision)| {
            let single = self.single_options.iter().filter(|it| it.0 == number).map(|it| it.1);
            [it.taken, it.options, it.is_open.into()].into_iter().chain(single).collect()
        };
        Bookmark { is_of_graphs: false, rows: self.path.iter().enumerate().map(row).collect() }
    }

    pub(crate) fn resuming(bookmark: &Bookmark) -> Self {
        let mut decisions = Self::default();
        for (number, row) in bookmark.rows.iter().enumerate() {
            decisions.path.push(Decision { taken: row[0], options: row[1], is_open: row[2] == 1 });
            decisions.single_options.extend(row.get(3).map(|&option| (number, option)));
        }
        decisions
    }

    pub(crate) fn sampling(frontier: Frontier) -> Self {
        Self { frontier: Some(frontier), ..Self::default() }
    }

    /// Follows the path, and past its end takes the first option.
    pub(crate) fn pick(
        &mut self,
        options: usize,
        is_open: bool,
    ) -> Result<usize, NotDeterministic> {
        if self.next == self.path.len() {
            let replayed = self.replayed.iter().find(|&&(at, _)| at as usize == self.next);
            let taken = replayed.map_or(0, |&(_, taken)| taken as usize).min(options - 1);
            self.path.push(Decision { taken, options, is_open });
        }
        let decision = self.path[self.next];
        self.next += 1;
        if decision.options == options { Ok(decision.taken) } else { Err(NotDeterministic) }
    }

    /// Follows the path, and past its end takes what `ask` says, with no other option to try.
    pub(crate) fn settle(&mut self, ask: impl FnOnce() -> bool) -> Result<bool, NotDeterministic> {
        if self.next == self.path.len() {
            self.path.push(Decision { taken: ask().into(), options: 2, is_open: false });
        }
        self.pick(2, false).map(|taken| taken == 1)
    }

    /// The number of the decision that this execution will make next.
    pub(crate) fn next_number(&self) -> usize {
        self.next
    }

    /// Whether the next decision lies past the end of the path, so that no execution has made it.
    pub(crate) fn is_next_new(&self) -> bool {
        self.next == self.path.len()
    }

    /// Has the search try the other options of a decision on the current path.
    pub(crate) fn open(&mut self, number: usize) {
        self.path[number].is_open = true;
    }

    /// Has the search try this one other option of a closed decision, unless it is to try one already.
    pub(crate) fn open_one(&mut self, number: usize, option: usize) {
        if self.single_options.iter().all(|it| it.0 != number) {
            self.single_options.push((number, option));
        }
    }

    /// Has the search try no other option of the decisions that this execution is yet to make.
    pub(crate) fn close_the_rest(&mut self) {
        self.closed_from = Some(self.next);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed_from.is_some()
    }

    /// Notes a choice that a sampler made.
    pub(crate) fn record(&mut self, taken: usize, options: usize) {
        self.path.push(Decision { taken, options, is_open: false });
        self.next += 1;
    }

    /// Moves to the next path. False, and back at the first, once all have been taken.
    pub(crate) fn advance(&mut self) -> Result<bool, NotDeterministic> {
        if std::mem::take(&mut self.next) != self.path.len() {
            return Err(NotDeterministic);
        }
        if let Some(first) = self.closed_from.take() {
            self.path.truncate(first);
            self.single_options.retain(|it| it.0 < first);
        }
        if let Some(frontier) = &mut self.frontier {
            self.path = frontier.next_after(&self.path).unwrap_or_default();
            return Ok(!self.path.is_empty());
        }
        while let Some(number) = self.path.len().checked_sub(1) {
            let last = &mut self.path[number];
            if let Some(at) = self.single_options.iter().position(|it| it.0 == number) {
                last.taken = self.single_options.swap_remove(at).1;
                return Ok(true);
            }
            if last.is_open && last.taken + 1 < last.options {
                last.taken += 1;
                return Ok(true);
            }
            self.path.pop();
        }
        Ok(false)
    }

    pub(crate) fn position(&self) -> Position {
        let taken = self.path[..self.next].iter().map(|decision| decision.taken as u32);
        Position::Picks((0..).zip(taken).filter(|&(_, taken)| taken != 0).collect())
    }
}
