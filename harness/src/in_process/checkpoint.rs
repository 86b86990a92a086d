//! A loom test's checkpoint file, which holds how far its search has got, or else its failure.
//!
//! The file has one line. That is a replay token, or a [`Bookmark`] after a checksum.
//! The checksum covers the test program and the search's settings too, since progress in any other search
//! would skip executions that have never run. A file that is neither is ignored, and replaced.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::loom_model::{LoomModel, LoomTest};
use crate::types::job::Job;
use crate::types::loom_rules::{Bookmark, Progress};
use crate::types::result::JobResult;
use crate::types::token::Token;

#[derive(Clone)]
pub(super) struct Checkpoint {
    file: PathBuf,
    /// What it held when the test began.
    contents: String,
    /// Tells this build of the test, and any weakening, from others.
    program: String,
}

impl Checkpoint {
    pub(super) fn new(file: &Path, test: &LoomTest) -> Self {
        let contents = match fs::read(file) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            Err(error) => panic!("cannot read the checkpoint file {}: {error}", file.display()),
        };
        let program = std::env::current_exe()
            .and_then(fs::metadata)
            .and_then(|it| Ok((it.len(), it.modified()?)));
        let program = format!("{program:?} {:?}", test.rules.weakened);
        Self { file: file.to_owned(), contents, program }
    }

    pub(super) fn failure(&self) -> Option<Token> {
        self.contents.parse().ok()
    }

    pub(super) fn save_failure(&self, result: &JobResult) {
        self.save(&result.violation.as_ref().expect("it has failed").replay);
    }

    fn save(&self, line: &str) {
        let written = fs::write(&self.file, format!("{line}\n"));
        written.unwrap_or_else(|error| {
            panic!("cannot write the checkpoint file {}: {error}", self.file.display())
        });
    }

    fn checksum(&self, job: &Job, bookmark: &str) -> String {
        let text = format!("{} {job:?} {bookmark}", self.program);
        format!("{:08x}", crc32c::crc32c(text.as_bytes()))
    }

    fn bookmark(&self, job: &Job) -> Option<Bookmark> {
        let (checksum, bookmark) = self.contents.trim_end().split_once(' ')?;
        bookmark.parse().ok().filter(|_| checksum == self.checksum(job, bookmark))
    }
}

/// What the search of `job` is to do at each interval, if anything.
pub(super) fn progress(
    model: &LoomModel,
    checkpoint: Option<&Checkpoint>,
    job: &Job,
) -> Option<Progress> {
    let (logs, job, checkpoint) = (model.log, job.clone(), checkpoint.cloned());
    let is_wanted = logs || checkpoint.is_some();
    is_wanted.then(|| Progress {
        start: checkpoint.as_ref().and_then(|it| it.bookmark(&job)),
        interval: model.checkpoint_interval.max(1) as u64,
        report: Arc::new(move |runs, bookmark| {
            if logs {
                eprintln!("{}: iteration {runs}", job.scenario);
            }
            if let Some(checkpoint) = &checkpoint {
                let bookmark = bookmark().to_string();
                checkpoint.save(&format!("{} {bookmark}", checkpoint.checksum(&job, &bookmark)));
            }
        }),
    })
}
