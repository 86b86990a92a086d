//! Tests of the slot operations, full-page images, checksums and layout validation.

use super::*;

const ID: PageId = FileId(1).page(PageNumber(7));

fn contents(page: &Page) -> Vec<(u32, Vec<u8>)> {
    page.slots().iter().map(|slot| (slot.head(), page.item(slot).to_vec())).collect()
}

fn loaded(id: PageId, bytes: &[u8]) -> Result<Page, Damage> {
    let mut page = Page::blank(1024);
    let read = |buffer: &mut [u8]| {
        buffer[..bytes.len()].copy_from_slice(bytes);
        Ok(bytes.len())
    };
    page.load(id, read).map(|()| page)
}

fn sample() -> Page {
    let mut page = Page::blank(1024);
    page.format(PageKind::HashBucket, 16);
    (0..20).for_each(|n| page.insert(n, n as u32, &[n as u8; 9]).unwrap());
    page
}

#[test]
fn slots_behave_as_a_vector_and_images_restore_every_byte() {
    let mut random = fastrand::Rng::with_seed(1);
    for (size, is_one_size) in PAGE_SIZES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let mut page = Page::blank(size);
        let mut model = Vec::new();
        page.format(PageKind::HashBucket, 24);
        let mut refusals = 0;
        for head in 0..2000 {
            let length = match is_one_size {
                true => size / 20 * random.usize(..4).min(1),
                false => random.usize(..size / 16),
            };
            let at = random.usize(..=model.len());
            let item = vec![head as u8; length];
            let used: usize =
                model.iter().map(|(_, item): &(_, Vec<u8>)| SLOT_BYTES + item.len()).sum();
            let fits = HEADER_BYTES + 24 + used + SLOT_BYTES + item.len() <= size;
            assert_eq!(page.insert(at, head, &item).is_some(), fits);
            if fits {
                model.insert(at, (head, item));
            } else {
                refusals += 1;
                let doomed: Vec<_> =
                    (0..model.len() as u16).filter(|_| random.bool()).map(U16::new).collect();
                assert_eq!(page.remove(&doomed).is_some(), !doomed.is_empty());
                doomed.iter().rev().for_each(|&index| drop(model.remove(index.into())));
            }
            assert_eq!(contents(&page), model);
            let mut restored = Page::blank(size);
            restored.0.fill(0xff);
            restored.restore(ID, page.image()).unwrap();
            assert_eq!(*restored.0, *page.0);
        }
        assert!(refusals > 10);
    }
}

#[test]
fn items_of_one_size_stay_in_place_when_a_hole_is_closed() {
    let mut page = sample();
    while page.insert(page.slots().len(), 0, &[1; 9]).is_some() {}
    page.replace(3, 0, &[]).and_then(|()| page.replace(4, 0, &[])).unwrap();
    let place_of_tenth = |page: &Page| page.item(&page.slots()[10]).as_ptr();
    let before = place_of_tenth(&page);
    while page.insert(page.slots().len(), 0, &[2; 9]).is_some() {}
    assert_eq!((page.header().hole_bytes.get(), place_of_tenth(&page)), (0, before));
}

#[test]
fn a_flipped_bit_or_the_wrong_address_fails_the_checksum() {
    let sealed = sample().sealed(ID);
    assert_eq!(*loaded(ID, &sealed).unwrap().0, *sample().0);
    let elsewhere = FileId(1).page(PageNumber(8));
    assert_eq!(loaded(elsewhere, &sealed).err().unwrap().rule, Rule::Checksum);
    for at in 0..sealed.len() {
        let mut bytes = sealed.clone();
        bytes[at] ^= 1;
        assert_eq!(loaded(ID, &bytes).err().unwrap().rule, Rule::Checksum);
    }
}

#[test]
fn a_short_or_zero_page_does_not_exist() {
    for bytes in [&sample().sealed(ID)[..1000], &[0; 1024]] {
        assert_eq!(loaded(ID, bytes).err().unwrap().rule, Rule::PageExists);
    }
}

#[test]
fn a_page_that_passes_validation_is_safe_to_change() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut accepted = 0;
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut page = sample();
        page.0[random.usize(12..200)] = random.u8(..);
        match loaded(ID, &page.sealed(ID)) {
            Ok(mut page) => {
                accepted += 1;
                page.remove(&[U16::new(3)]);
                while page.insert(0, 0, &[1; 30]).is_some() {}
                assert_eq!(page.layout_fault(), None);
            }
            Err(damage) => refused += usize::from(damage.rule == Rule::PageLayout),
        }
    }
    assert!(accepted > 0 && refused > 0 && accepted + refused == 20_000);
}
