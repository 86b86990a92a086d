//! The bytes to import, which can be read again from the start whatever their source.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;

use crate::names;

pub(super) struct Input {
    /// The file itself, or a copy of what has come through `pipe`.
    file: File,
    pipe: Option<Box<dyn Read + Send>>,
    progress: ProgressBar,
}

impl Input {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            if io::stdin().is_terminal() {
                crate::output::note("reading rows from the terminal: end them with Ctrl-D");
            }
            return Self::spooling(Box::new(io::stdin()));
        }
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let hint = names::nearest_path(path, Path::is_file);
                bail!("there is no file {}{hint}", path.display());
            }
            file => file.with_context(|| format!("cannot open {}", path.display()))?,
        };
        let kind = file.metadata()?.file_type();
        if kind.is_dir() {
            bail!("{} is a directory, and not a file of rows", path.display());
        }
        if !kind.is_file() {
            return Self::spooling(Box::new(file));
        }
        Ok(Self::of_file(file))
    }

    pub(super) fn of_file(file: File) -> Self {
        Self { file, pipe: None, progress: ProgressBar::hidden() }
    }

    fn spooling(pipe: Box<dyn Read + Send>) -> Result<Self> {
        let file = tempfile::tempfile().map_err(cannot_spool)?;
        Ok(Self { file, pipe: Some(pipe), progress: ProgressBar::hidden() })
    }

    /// `None` until a pipe has ended.
    pub(super) fn size(&self) -> Option<u64> {
        self.file.metadata().ok().filter(|_| self.pipe.is_none()).map(|file| file.len())
    }

    pub(super) fn rewound(&mut self, progress: &ProgressBar) -> io::Result<&mut Self> {
        self.progress = progress.clone();
        self.file.rewind().map(|()| self)
    }
}

fn cannot_spool(error: io::Error) -> io::Error {
    let place = std::env::temp_dir();
    io::Error::other(format!(
        "cannot keep a copy of the input in {}: {error}; set TMPDIR to a directory with room",
        place.display()
    ))
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = self.file.read(buffer)?;
        if let (0, Some(pipe)) = (count, &mut self.pipe) {
            count = pipe.read(buffer)?;
            self.file.write_all(&buffer[..count]).map_err(cannot_spool)?;
            if count == 0 {
                self.pipe = None;
            }
        }
        self.progress.inc(count as u64);
        Ok(count)
    }
}
