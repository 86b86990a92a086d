//! Pages as they lie on a disk, for tests that damage them and still want a good checksum.

use latchwork_facade::disk::{Disk, Mode};
use latchwork_harness::SimDisk;
use latchwork_lab::driver::{data_files, seal_page};
use latchwork_storage::page::FileId;

#[derive(Clone)]
pub struct StoredPage {
    pub file: u32,
    pub number: u32,
    pub bytes: Vec<u8>,
}

impl StoredPage {
    /// Where the header has the page's kind, which is never zero.
    pub const KIND: usize = 12;

    /// Those that have been written, by file and then by number.
    pub fn all_on(disk: &SimDisk, page_size: usize) -> Vec<Self> {
        let mut pages = Vec::new();
        for file in data_files(disk).expect("no fault is armed") {
            let contents = disk.peek(&FileId(file).to_string()).expect("it was listed");
            let page = |(bytes, number): (&[u8], u32)| Self { file, number, bytes: bytes.to_vec() };
            pages.extend(contents.chunks(page_size).zip(0..).map(page));
        }
        pages.retain(|page| page.kind() != 0);
        pages
    }

    pub fn kind(&self) -> u8 {
        self.bytes[Self::KIND]
    }

    pub fn seal_and_write(&mut self, disk: &SimDisk) {
        seal_page((self.file, self.number), &mut self.bytes);
        let offset = u64::from(self.number) * self.bytes.len() as u64;
        let file = disk.open(&FileId(self.file).to_string(), Mode::Write);
        file.and_then(|file| file.write_at(offset, &self.bytes)).expect("no fault is armed");
    }
}
