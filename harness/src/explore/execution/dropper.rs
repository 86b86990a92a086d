//! Finds out from the stack who is dropping an object, when that drop seems to be a race.
//!
//! One of std's `Arc`s orders the drop of its value after every other owner's use, but no checker sees
//! its count. Only the stack can tell such a drop from one by a hand-written count that lacks the
//! ordering.

use std::backtrace::Backtrace;
use std::cell::RefCell;

use latchwork_facade::model::Site;

use super::graph_search::ObjectKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dropper {
    /// The object is owned by the value in one of std's `Arc`s, so the drop is ordered.
    StdArc,
    /// A `Drop` of the checked code drops it, as part of the value in one of std's `Arc`s. It may be a
    /// list that frees its nodes, or a hand-written `Arc` that shares the object with other values.
    DestructorInStdArc,
    Other,
    /// The program has no symbols.
    Unknown,
}

/// Tells one drop from another without reading the stack, which is slow.
#[derive(PartialEq, Eq)]
struct DropKey {
    kind: ObjectKind,
    last_step: Option<Site>,
    /// Stacks end on a page boundary, so this is the same at the same depth in any of them.
    offset_in_page: usize,
}

/// `last_step` is the site of the running actor's last step.
#[inline(never)]
pub(super) fn dropper_of(kind: ObjectKind, last_step: Option<Site>) -> Dropper {
    thread_local! {
        static KNOWN: RefCell<Vec<(DropKey, Dropper)>> = const { RefCell::new(Vec::new()) };
    }
    let offset_in_page = std::ptr::from_ref(std::hint::black_box(&last_step)).addr() % 4096;
    let key = DropKey { kind, last_step, offset_in_page };
    KNOWN.with_borrow_mut(|known| {
        let found = known.iter().find(|it| it.0 == key).map(|it| it.1);
        found.unwrap_or_else(|| {
            let dropper = dropper_in(&Backtrace::force_capture().to_string());
            known.push((key, dropper));
            dropper
        })
    })
}

/// Each frame is a line with its function, and then one with its file if there is debug information. A
/// function's name is a whole path only if there is none, or if it is complete.
fn dropper_in(backtrace: &str) -> Dropper {
    let mut frames: Vec<String> = Vec::new();
    for line in backtrace.lines().map(str::trim) {
        match frames.last_mut().filter(|_| line.starts_with("at ")) {
            Some(frame) => *frame += &format!(" {}", line.replace('\\', "/")),
            None => frames.push(line.split_once(": ").map_or(line, |it| it.1).to_owned()),
        }
    }
    let is_std_arc = |frame: &String| {
        let is_std =
            frame.starts_with("alloc::sync::Arc") || frame.starts_with("<alloc::sync::Arc");
        frame.contains("drop_slow") && (is_std || frame.contains("/alloc/src/sync.rs"))
    };
    if !backtrace.contains("dropper_of") {
        return Dropper::Unknown;
    }
    let Some(arc) = frames.iter().position(is_std_arc) else { return Dropper::Other };
    // The first frames are the harness's and the facade's, up to the compiler's code that drops fields.
    let mut between = frames[..arc].iter().skip_while(|frame| !frame.contains("drop_in_place"));
    let is_library = |frame: &String| {
        let name = frame.trim_start_matches('<');
        ["core::", "alloc::", "std::", "hashbrown::"].iter().any(|it| name.starts_with(it))
            || frame.contains(" at /rustc/")
            || frame.contains("/library/")
    };
    if between.all(is_library) { Dropper::StdArc } else { Dropper::DestructorInStdArc }
}
