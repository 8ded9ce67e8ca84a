//! A hash of JSON that the white space between its tokens does not change.

use sha2::{Digest as _, Sha256};

use crate::json::{self, Digest};

const PAGE_BYTES: usize = 4096;
const WORD_BYTES: usize = 8;

/// Whether any byte is a backslash, a quote or one of the few below it, as all white space is.
fn may_matter(word: [u8; WORD_BYTES]) -> bool {
    const EACH: u64 = u64::MAX / 0xff;
    let has_below = |word: u64, bound: u8| word.wrapping_sub(EACH * u64::from(bound)) & !word & (EACH * 0x80) != 0;
    let word = u64::from_ne_bytes(word);
    has_below(word, b'"' + 1) || has_below(word ^ (EACH * u64::from(b'\\')), 1)
}

/// Every start of the gate takes this of its policy, so the long runs inside strings go by in words.
pub(super) fn digest_without(document: &str) -> Digest {
    let (mut hasher, mut kept) = (Sha256::new(), Vec::with_capacity(PAGE_BYTES));
    let (mut in_string, mut escaped) = (false, false);
    for mut page in json::without_bom(document).as_bytes().chunks(PAGE_BYTES) {
        kept.clear();
        while let Some((&byte, rest)) = page.split_first() {
            page = rest;
            if in_string || !byte.is_ascii_whitespace() {
                kept.push(byte);
            }
            in_string ^= byte == b'"' && !escaped;
            escaped = byte == b'\\' && !escaped;
            while in_string
                && let Some((word, rest)) = page.split_first_chunk()
                && !may_matter(*word)
            {
                kept.extend_from_slice(word);
                (page, escaped) = (rest, false);
            }
        }
        hasher.update(&kept);
    }
    Digest(hasher.finalize().into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]
        #[test]
        fn layout_goes_and_strings_stay_whole(
            strings in proptest::collection::vec(r#"([a-f0-9]{0,20}[ "\\\n!é]){0,8}"#, 0..120)
        ) {
            let compact = serde_json::json!({ "list": strings });
            let saved = format!("\u{feff}{compact:#}\n").replace('\n', "\r\n\t");
            prop_assert_eq!(digest_without(&saved), Digest::of(compact.to_string()));
        }
    }
}
