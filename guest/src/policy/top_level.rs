//! Splits a policy document into its members, and decodes long lists of addresses on the way.
//!
//! Every start of the gate reads its policy, and such lists are nearly all of a large one.

use std::collections::BTreeMap;

use crate::address;
use crate::contract::Address;
use crate::json::{self, Json, Member};

/// Hashing every address of a longer list would slow each start of the gate,
/// and nobody types such a list by hand.
pub const MAX_CHECKSUMMED_ENTRIES: usize = 1_000;

/// `0x` and 40 digits.
const ADDRESS_BYTES: usize = 42;

#[derive(Default)]
pub struct TopLevel<'a> {
    pub members: Vec<Member<'a>>,
    /// By key, each member that is a long list of addresses with nothing to note.
    pub long_lists: BTreeMap<String, Vec<Address>>,
}

impl<'a> TopLevel<'a> {
    pub fn parse(document: &'a str) -> serde_json::Result<Self> {
        // What the quick way gives up on, the parser reads or names the fault in.
        Self::split(document)
            .map_or_else(|| json::parse_object(document).map(|members| Self { members, ..Self::default() }), Ok)
    }

    fn split(document: &'a str) -> Option<Self> {
        let (mut top, mut rest) = (Self::default(), after(document, '{')?);
        loop {
            let (key, after_key) = Json::first(rest)?;
            let (key, start) = (key.string()?.into_owned(), after(after_key, ':')?);
            let (value, after_value) = match long_list(start) {
                Some((addresses, length)) => {
                    top.long_lists.insert(key.clone(), addresses);
                    start.split_at_checked(length).map(|(list, rest)| (Json::checked(list), rest))?
                }
                None => Json::first(start)?,
            };
            top.members.push((key, value));
            match after(after_value, ',') {
                Some(next) => rest = next,
                None => return after(after_value, '}')?.is_empty().then_some(top),
            }
        }
    }
}

/// What follows a mark, with no layout before either.
fn after(text: &str, mark: char) -> Option<&str> {
    let trim = |text: &str| text.len() - skip_layout(text.as_bytes()).len();
    let text = text.get(trim(text)..)?.strip_prefix(mark)?;
    text.get(trim(text)..)
}

#[inline(always)]
fn skip_layout(mut bytes: &[u8]) -> &[u8] {
    while let [b' ' | b'\n' | b'\r' | b'\t', rest @ ..] = bytes {
        bytes = rest;
    }
    bytes
}

/// The addresses of a long, plainly written list at the start of `text`, and that list's length.
fn long_list(text: &str) -> Option<(Vec<Address>, usize)> {
    let (mut addresses, mut rest) = (Vec::new(), text.as_bytes().strip_prefix(b"[")?);
    loop {
        let ([b'"', spelled @ .., b'"'], after_item) =
            skip_layout(rest).split_first_chunk::<{ ADDRESS_BYTES + 2 }>()?
        else {
            return None;
        };
        if addresses.len() == MAX_CHECKSUMMED_ENTRIES {
            // Room that stays untouched costs nothing, unlike moving the list each time it outgrows it.
            addresses.reserve_exact(rest.len() / ADDRESS_BYTES);
        }
        addresses.push(address::decode(spelled)?);
        match skip_layout(after_item) {
            [b',', next @ ..] => rest = next,
            [b']', end @ ..] if addresses.len() > MAX_CHECKSUMMED_ENTRIES => {
                addresses.shrink_to_fit();
                return Some((addresses, text.len() - end.len()));
            }
            _ => return None,
        }
    }
}
