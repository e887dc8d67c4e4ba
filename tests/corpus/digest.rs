//! Digests of output bits.

use std::fmt::Display;

/// 64-bit FNV-1a.
pub fn digest(bytes: impl IntoIterator<Item = u8>) -> u64 {
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Checks each group's digest against its record, and lists all that differ.
pub fn assert_recorded<T: Copy + Display>(records: &[(T, u64)], outputs: impl Fn(T) -> Vec<u8>) {
    let changes = records.iter().filter_map(|&(group, recorded)| {
        let found = digest(outputs(group));
        (found != recorded).then(|| format!("{group}: {found:#018x}, not {recorded:#018x}"))
    });
    let changes: Vec<String> = changes.collect();
    assert!(changes.is_empty(), "targets and reference agree, but not with the record:\n{}", changes.join("\n"));
}
