//! Log records taken apart and framed again, as `docs/formats.md` describes them.

use crc32c::{crc32c, crc32c_append};

const HEADER_BYTES: usize = 16;
const PAGES: u8 = 0;
const HAS_EDIT: u8 = 1;
const HAS_IMAGE: u8 = 4;

#[derive(Clone)]
pub(super) struct Record {
    /// The epoch and the lag.
    pub header: [u8; 8],
    /// All of the payload but its blocks.
    pub start: Vec<u8>,
    pub blocks: Vec<Block>,
}

#[derive(Clone)]
pub(super) struct Block {
    pub flags: u8,
    /// The file and the page.
    pub address: [u8; 8],
    pub edit: Vec<u8>,
    /// Before and after the gap.
    pub image: Option<[Vec<u8>; 2]>,
}

fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    *bytes.split_off(..N).and_then(<[u8]>::first_chunk).expect("the fixture's log is sound")
}

fn take_sized(bytes: &mut &[u8]) -> Vec<u8> {
    let length = usize::from(u16::from_le_bytes(take(bytes)));
    bytes.split_off(..length).expect("the fixture's log is sound").to_vec()
}

impl Record {
    /// `log` is sound, and has no digests.
    pub(super) fn split(mut log: &[u8]) -> Vec<Self> {
        let mut records = Vec::new();
        while !log.is_empty() {
            let length = u32::from_le_bytes(take(&mut log));
            let _checksum = take::<4>(&mut log);
            let header = take(&mut log);
            let payload = log.split_off(..length as usize - HEADER_BYTES).expect("it is whole");
            let (start, mut rest) =
                payload.split_at(if payload[0] == PAGES { 1 } else { payload.len() });
            let blocks = std::iter::from_fn(|| (!rest.is_empty()).then(|| Block::take(&mut rest)));
            records.push(Self { header, start: start.to_vec(), blocks: blocks.collect() });
        }
        records
    }

    /// Its kind, and for each block the edit's owner and operation and whether it has an image.
    pub(super) fn sorts(&self) -> Vec<(u8, Vec<u8>, bool)> {
        let of =
            |it: &Block| (PAGES, it.edit.iter().copied().take(2).collect(), it.image.is_some());
        match &self.blocks[..] {
            [] => vec![(self.start[0], Vec::new(), false)],
            blocks => blocks.iter().map(of).collect(),
        }
    }

    /// Appends it to a log that begins at position `start`, with a good length and checksum.
    pub(super) fn frame(&self, start: u64, log: &mut Vec<u8>) {
        let mut payload = self.start.clone();
        self.blocks.iter().for_each(|block| block.put(&mut payload));
        let position = (start + log.len() as u64).to_le_bytes();
        let length = ((HEADER_BYTES + payload.len()) as u32).to_le_bytes();
        let checksum =
            crc32c_append(crc32c(&payload), &[&position[..], &length, &self.header].concat());
        for part in [&length[..], &checksum.to_le_bytes(), &self.header, &payload] {
            log.extend_from_slice(part);
        }
    }
}

impl Block {
    fn take(bytes: &mut &[u8]) -> Self {
        let [flags] = take(bytes);
        let address = take(bytes);
        let edit = if flags & HAS_EDIT == 0 { Vec::new() } else { take_sized(bytes) };
        let image = (flags & HAS_IMAGE != 0).then(|| [take_sized(bytes), take_sized(bytes)]);
        Self { flags, address, edit, image }
    }

    fn put(&self, out: &mut Vec<u8>) {
        out.push(self.flags & !HAS_IMAGE | if self.image.is_some() { HAS_IMAGE } else { 0 });
        out.extend(self.address);
        let edit = (self.flags & HAS_EDIT != 0).then_some(&self.edit);
        for bytes in edit.into_iter().chain(self.image.iter().flatten()) {
            out.extend((bytes.len() as u16).to_le_bytes());
            out.extend_from_slice(bytes);
        }
    }
}
