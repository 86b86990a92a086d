//! Progress on standard error, drawn only on a terminal and cleared when it is dropped.

use std::ops::Deref;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

pub(crate) struct Progress(ProgressBar);

impl Deref for Progress {
    type Target = ProgressBar;

    fn deref(&self) -> &ProgressBar {
        &self.0
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

fn start(doing: &'static str, template: &str, total: Option<u64>) -> Progress {
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style.progress_chars("=> ")).with_message(doing);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    Progress(bar)
}

/// For work whose size is not known.
pub(crate) fn spinner(doing: &'static str) -> Progress {
    start(doing, "{spinner} {msg} {elapsed}", None)
}

pub(crate) fn bytes(doing: &'static str, total: Option<u64>) -> Progress {
    match total {
        Some(_) => start(doing, "{msg} [{wide_bar}] {bytes}/{total_bytes}, {eta} left", total),
        None => start(doing, "{spinner} {msg} {bytes}, {elapsed}", None),
    }
}

pub(crate) fn during<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = spinner(doing);
    work()
}

/// Only if standard output is a file: anything else may end up on the same screen.
pub(crate) fn beside_output(doing: &'static str) -> Option<Progress> {
    latchwork_facade::disk::output_is_a_file().then(|| spinner(doing))
}
