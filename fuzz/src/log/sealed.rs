//! The control file and the stream's header, changed and given good checksums.

use crc32c::crc32c;

use crate::patch::Patch;

pub(super) const STREAM_HEADER_BYTES: usize = 48;
/// Up to the status's length.
const CONTROL_FIELD_BYTES: usize = 84;
const CONTROL_HEADER_BYTES: usize = CONTROL_FIELD_BYTES + 12;

pub(super) fn seal(bytes: &[u8]) -> Vec<u8> {
    [bytes, &crc32c(bytes).to_le_bytes()].concat()
}

/// Every field of either header starts at a multiple of four.
fn patch_word(fields: &mut [u8], word: u8, patch: Patch) {
    patch.apply_in_place(fields, 4 * usize::from(word));
}

pub(super) fn patch_stream_header(header: &[u8], word: u8, patch: Patch) -> Vec<u8> {
    let mut fields = header[..STREAM_HEADER_BYTES - 4].to_vec();
    patch_word(&mut fields, word, patch);
    seal(&fields)
}

#[derive(Clone)]
pub(super) struct Control {
    fields: Vec<u8>,
    pub status: Vec<u8>,
}

impl Control {
    pub(super) fn of(file: &[u8]) -> Self {
        let (fields, rest) = file.split_at(CONTROL_FIELD_BYTES);
        let length = u32::from_le_bytes(*rest.first_chunk().expect("it is sound")) as usize;
        Self { fields: fields.to_vec(), status: file[CONTROL_HEADER_BYTES..][..length].to_vec() }
    }

    pub(super) fn patch_field(&mut self, word: u8, patch: Patch) {
        patch_word(&mut self.fields, word, patch);
    }

    pub(super) fn file(&self) -> Vec<u8> {
        let about = [self.status.len() as u32, crc32c(&self.status)].map(u32::to_le_bytes);
        [seal(&[&self.fields, about.as_flattened()].concat()), self.status.clone()].concat()
    }
}
