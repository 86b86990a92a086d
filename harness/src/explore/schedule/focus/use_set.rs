//! A set of uses of shared state. One is built for nearly every execution, so it does no hashing.

use crate::explore::execution::{Resource, Use};
use crate::explore::grown_to;

/// The strongest way in which a resource was used.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    #[default]
    Unused,
    Read,
    Written,
}

#[derive(Default)]
pub(super) struct UseSet {
    /// By the object's number.
    objects: Vec<Level>,
    data: Vec<Level>,
    /// The resources that are no object, of which there are few.
    others: Vec<(Resource, Level)>,
}

impl UseSet {
    pub(super) fn insert(&mut self, used: Use) {
        let level = match used.resource {
            Resource::Object(object) => grown_to(&mut self.objects, object),
            Resource::Data(object) => grown_to(&mut self.data, object),
            other => {
                let known = self.others.iter().position(|&(known, _)| known == other);
                let index = known.unwrap_or_else(|| {
                    self.others.push((other, Level::Unused));
                    self.others.len() - 1
                });
                &mut self.others[index].1
            }
        };
        *level = (*level).max(if used.writes { Level::Written } else { Level::Read });
    }

    pub(super) fn contains(&self, resource: Resource) -> bool {
        self.level(resource) != Level::Unused
    }

    pub(super) fn conflicts_with(&self, used: Use) -> bool {
        match self.level(used.resource) {
            Level::Unused => false,
            Level::Read => used.writes,
            Level::Written => true,
        }
    }

    fn level(&self, resource: Resource) -> Level {
        let level = match resource {
            Resource::Object(object) => self.objects.get(object),
            Resource::Data(object) => self.data.get(object),
            other => self.others.iter().find(|(known, _)| *known == other).map(|(_, level)| level),
        };
        level.copied().unwrap_or_default()
    }
}
