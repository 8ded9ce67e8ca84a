//! What must hold of ABI data before alloy decodes it.
//!
//! alloy follows offsets wherever they point, so a few kilobytes that point at
//! each other decode to gigabytes. It also keeps the bits of a word that its
//! type has no room for, which encoding again would not reveal.

use std::iter;

use alloy_dyn_abi::DynSolType;
use alloy_primitives::{B256, U256};

const WORD: usize = 32;

/// The length of the value at the start of `data`, if each offset in it points
/// just past the part before and each word fits its type.
pub fn length(kind: &DynSolType, data: &[u8]) -> Option<usize> {
    let length = match kind {
        DynSolType::Tuple(members) => sequence_length(members.iter(), data)?,
        DynSolType::FixedArray(item, count) => array_length(item, *count, data)?,
        DynSolType::Array(item) => WORD + array_length(item, size_at(data, 0)?, data.get(WORD..)?)?,
        DynSolType::Bytes | DynSolType::String => WORD + size_at(data, 0)?.next_multiple_of(WORD),
        _ => fits(kind, word_at(data, 0)?).then_some(WORD)?,
    };
    (length <= data.len()).then_some(length)
}

fn array_length(item: &DynSolType, count: usize, data: &[u8]) -> Option<usize> {
    if count > data.len() / WORD {
        return None;
    }
    sequence_length(iter::repeat_n(item, count), data)
}

fn sequence_length<'a>(members: impl Iterator<Item = &'a DynSolType>, data: &[u8]) -> Option<usize> {
    let mut end = 0;
    let mut tails = Vec::new();
    for member in members {
        if member.is_dynamic() {
            tails.push((member, size_at(data, end)?));
            end += WORD;
        } else {
            end += length(member, data.get(end..)?)?;
        }
    }
    for (member, offset) in tails {
        if offset != end {
            return None;
        }
        end += length(member, data.get(offset..)?)?;
    }
    Some(end)
}

/// Whether a word has no bits beyond those of its type.
pub fn fits(kind: &DynSolType, word: B256) -> bool {
    let number = U256::from_be_bytes(word.0);
    match *kind {
        DynSolType::Uint(bits) => number.bit_len() <= bits,
        DynSolType::Int(bits) => number.min(!number).bit_len() < bits,
        DynSolType::FixedBytes(bytes) => word.iter().skip(bytes).all(|byte| *byte == 0),
        _ => true,
    }
}

fn word_at(data: &[u8], offset: usize) -> Option<B256> {
    data.get(offset..)?.first_chunk().map(B256::from)
}

/// An offset, length or count, none of which can exceed the data's own length.
fn size_at(data: &[u8], offset: usize) -> Option<usize> {
    let size = usize::try_from(U256::from_be_bytes(word_at(data, offset)?.0)).ok()?;
    (size <= data.len()).then_some(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_may_not_point_at_an_earlier_part() {
        let kind = DynSolType::parse("(bytes,bytes)").unwrap();
        let words = |words: [u8; 4]| words.map(|word| B256::with_last_byte(word).0).concat();
        assert_eq!(length(&kind, &words([64, 96, 0, 0])), Some(128));
        assert_eq!(length(&kind, &words([64, 64, 0, 0])), None);
    }
}
