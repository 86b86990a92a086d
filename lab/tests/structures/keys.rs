//! The encoding of a B-tree's keys.

use latchwork_storage::sortable::{
    AFTER_ALL, encoded_columns, push_bool, push_bytes, push_float, push_integer, push_null,
};

fn encoded(push: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut column = Vec::new();
    push(&mut column);
    column
}

#[test]
fn keys_sort_as_their_columns_and_split_back_into_them() {
    let integers = [i64::MIN, -1, 0, 255, 256, i64::MAX];
    let floats = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY];
    let strings =
        [&b""[..], b"\0", b"\0\0", b"\0\x01", b"\0\xff", b"\x01", b"a", b"a\0", b"ab", b"\xff"];
    let mut ascending = vec![encoded(push_null)];
    ascending.extend([false, true].map(|value| encoded(|key| push_bool(key, value))));
    ascending.extend(integers.map(|value| encoded(|key| push_integer(key, value))));
    ascending.extend(floats.map(|value| encoded(|key| push_float(key, value))));
    ascending.extend(strings.map(|value| encoded(|key| push_bytes(key, value))));

    let mut keys = Vec::new();
    for first in &ascending {
        keys.push(first.clone());
        for second in &ascending {
            let key = [&first[..], second].concat();
            assert_eq!(Vec::from_iter(encoded_columns(&key)), [first, second]);
            keys.push(key);
        }
        let extensions = first.clone()..[&first[..], &[AFTER_ALL]].concat();
        assert_eq!(keys.iter().filter(|key| extensions.contains(key)).count(), 1 + ascending.len());
    }
    assert!(keys.is_sorted_by(|a, b| a < b));
}
