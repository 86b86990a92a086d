//! The rules that stored structures must keep, and the report that one is broken.

use std::fmt;

/// A broken rule of the stored structures, found by an operation or by a structure check.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The name of the damaged file, within the database's directory.
    pub file: String,
    /// The number of the damaged page, or `None` if the damage is not in one page.
    pub page: Option<u32>,
    /// The rule that is broken.
    pub rule: Rule,
    /// How the rule is broken. The wording may change.
    pub detail: String,
}

impl Damage {
    #[doc(hidden)]
    pub fn in_file(file: impl ToString, rule: Rule, detail: impl ToString) -> Self {
        Self { file: file.to_string(), page: None, rule, detail: detail.to_string() }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "damage in {}", self.file)?;
        if let Some(page) = self.page {
            write!(f, ", page {page}")?;
        }
        write!(f, ": {} (rule {})", self.detail, self.rule.name())
    }
}

macro_rules! rules {
    ($($(#[doc = $doc:literal])* $rule:ident = $name:literal,)*) => {
        /// A rule that the stored structures must keep. The verification suite reports a broken
        /// rule by the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[doc = $doc])* $rule,)*
            /// A rule, by name, of a design that is being compared with the kernel's.
            #[doc(hidden)]
            Other(&'static str),
        }

        impl Rule {
            /// Returns the rule's name as messages give it, such as `page-layout`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$rule => $name,)*
                    Self::Other(name) => name,
                }
            }
        }
    };
}

rules! {
    /// A page or control file matches its checksum, which for a page also covers its address.
    Checksum = "checksum",
    /// A page that something points to has been written.
    PageExists = "page-exists",
    /// A page's header, slots and fields are within their bounds.
    PageLayout = "page-layout",
    /// A database's files come with a control file.
    ControlExists = "control-exists",
    /// The log is intact up to the last position known to be durable.
    DurableLogIntact = "durable-log-intact",
    /// A record with a good checksum decodes, and fits the pages it names.
    RecordApplies = "record-applies",
    /// Redo leaves each page as the primary left it.
    RedoMatchesPrimary = "redo-matches-primary",
    /// A frame that holds a page is found by looking that page up, and no other frame is mapped.
    MappingMatchesFrames = "mapping-matches-frames",
    /// Every node of the buffer mapping is in a tree or free.
    NoLeakedNode = "no-leaked-node",
    /// An index page has the one role and the one owner that the links to it expect.
    OneOwner = "one-owner",
    /// A chain of pages ends.
    ChainEnds = "chain-ends",
    /// An index's page is either linked to or free.
    NoLeakedPage = "no-leaked-page",
    /// A hash index's bitmap marks an overflow page as free only if the page exists and no chain
    /// holds it.
    FreeMeansUnused = "free-means-unused",
    /// A page's entries are in order, and belong to its bucket or its range.
    EntryInPlace = "entry-in-place",
    /// A hash bucket's depth and split state agree with the metapage and with the other bucket of
    /// its split.
    SplitConsistent = "split-consistent",
    /// Each level of a B-tree is one chain of right links, from its first node to its last.
    SiblingsLinked = "siblings-linked",
    /// A B-tree's downlinks name the nodes of the level below, in order, with their bounds.
    DownlinksMatch = "downlinks-match",
    /// A hash index's metapage counts its entries exactly, provided that no connection is open and
    /// no recount is due.
    CountMatches = "count-matches",
    /// A row's links lead to its later versions, in order, and each version is on one chain.
    ChainIntact = "chain-intact",
    /// A version names only transactions whose status is still kept.
    StatusKnown = "status-known",
    /// A row, a large value or the catalog decodes as what it should be.
    RowDecodes = "row-decodes",
    /// An index has exactly the entries that its table's rows call for.
    IndexMatchesTable = "index-matches-table",
    /// No two rows have the same key in a unique index.
    KeysUnique = "keys-unique",
}
