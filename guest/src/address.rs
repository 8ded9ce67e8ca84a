//! EVM addresses, and their EIP-55 checksum.

use std::borrow::Cow;

use crate::contract::Address;
use crate::wording::quote;

pub const ZERO: Address = (0, 0, 0);

/// An address, and the text that it was read from.
#[derive(Clone, Copy)]
pub struct Spelled<'a> {
    pub address: Address,
    /// The text, if it is known to be the EIP-55 spelling.
    checksummed: Option<&'a str>,
}

impl<'a> Spelled<'a> {
    /// The EIP-55 spelling, without hashing a second time.
    pub fn checksummed(self) -> Cow<'a, str> {
        self.checksummed.map_or_else(|| format(self.address).into(), Cow::from)
    }
}

/// Reads an address in one letter case, or in mixed case that passes EIP-55.
pub fn parse(text: &str) -> Result<Spelled<'_>, String> {
    let address = parse_any_case(text)?;
    let text = text.trim();
    let digits = text.get(2..).unwrap_or_default();
    if !is_mixed_case(digits) {
        return Ok(Spelled { address, checksummed: None });
    }
    if !to_abi(address).to_checksum_buffer(None).as_str().ends_with(digits) {
        // The right spelling is withheld: pasting it would hide a mistyped digit.
        return Err(format!(
            "{} fails its EIP-55 checksum, so a character may be mistyped; copy the address again from its source",
            quote(text)
        ));
    }
    Ok(Spelled { address, checksummed: text.starts_with("0x").then_some(text) })
}

/// Reads an address without looking at its checksum.
pub fn parse_any_case(text: &str) -> Result<Address, String> {
    decode(text.trim().as_bytes())
        .ok_or_else(|| format!("{} is not an address; write `0x` and 40 hex digits", quote(text)))
}

/// Reads `0x` and 40 hex digits, with nothing around them.
#[inline(always)]
pub fn decode(text: &[u8]) -> Option<Address> {
    let [b'0', b'x' | b'X', digits @ ..] = text else {
        return None;
    };
    let (&[a, b, c, d, e], []) = digits.as_chunks() else {
        return None;
    };
    let join = |high, low| Some(u64::from(hex_word(high)?) << 32 | u64::from(hex_word(low)?));
    Some((hex_word(a)?, join(b, c)?, join(d, e)?))
}

/// Decodes eight hex digits at once, since a policy may hold millions of them.
#[inline(always)]
fn hex_word(digits: [u8; 8]) -> Option<u32> {
    const EACH: u64 = 0x0101_0101_0101_0101;
    // Sets the top bit of each ASCII byte that is `least` or more.
    let at_least = |word: u64, least: u8| word.wrapping_add(EACH * u64::from(0x80 - least));
    let word = u64::from_le_bytes(digits);
    let lower = word | (EACH * 0x20);
    let numerals = at_least(word, b'0') & !at_least(word, b'9' + 1);
    let letters = at_least(lower, b'a') & !at_least(lower, b'f' + 1);
    if (numerals | letters) & (EACH * 0x80) != EACH * 0x80 {
        return None;
    }
    let nibbles = (word & (EACH * 0x0f)).wrapping_add((letters >> 7 & EACH).wrapping_mul(9));
    let bytes = (nibbles << 4 | nibbles >> 8) & 0x00ff_00ff_00ff_00ff;
    let halves = (bytes << 8 | bytes >> 16) & 0x0000_ffff_0000_ffff;
    Some((halves << 16 | halves >> 32) as u32)
}

/// Looks at eight hex digits at a time. Among hex digits, bit 6 marks a letter
/// and bit 5 then marks lower case.
fn is_mixed_case(digits: &str) -> bool {
    let (mut lower, mut upper) = (0, 0);
    for chunk in digits.as_bytes().as_chunks().0 {
        let word = u64::from_le_bytes(*chunk);
        let letters = word & 0x4040_4040_4040_4040;
        lower |= letters & (word << 1);
        upper |= letters & !(word << 1);
    }
    lower != 0 && upper != 0
}

/// The EIP-55 spelling.
pub fn format(address: Address) -> String {
    to_abi(address).to_checksum(None)
}

pub fn to_abi((high, middle, low): Address) -> alloy_primitives::Address {
    let mut bytes = [0; 20];
    bytes[..4].copy_from_slice(&high.to_be_bytes());
    bytes[4..12].copy_from_slice(&middle.to_be_bytes());
    bytes[12..].copy_from_slice(&low.to_be_bytes());
    bytes.into()
}

pub const fn from_abi(address: alloy_primitives::Address) -> Address {
    let [a, b, c, d, rest @ ..] = address.into_array();
    let rest = u128::from_be_bytes(rest);
    (u32::from_be_bytes([a, b, c, d]), (rest >> 64) as u64, rest as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_in_any_place_decodes_as_std_has_it() {
        for (place, byte) in (0..8).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
            let mut digits = *b"09afAF5c";
            digits[place] = byte;
            let text = str::from_utf8(&digits).ok().filter(|_| byte != b'+');
            assert_eq!(hex_word(digits), text.and_then(|text| u32::from_str_radix(text, 16).ok()));
        }
    }
}
