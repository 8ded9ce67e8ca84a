//! EVM addresses, and their EIP-55 checksum.

use std::borrow::Cow;

use alloy_primitives::hex;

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
        self.checksummed
            .map_or_else(|| format(self.address).into(), Cow::from)
    }
}

/// Reads an address in one letter case, or in mixed case that passes EIP-55.
pub fn parse(text: &str) -> Result<Spelled<'_>, String> {
    let address = parse_any_case(text)?;
    let text = text.trim();
    let digits = text.get(2..).unwrap_or_default();
    if !is_mixed_case(digits) {
        return Ok(Spelled {
            address,
            checksummed: None,
        });
    }
    if !to_abi(address)
        .to_checksum_buffer(None)
        .as_str()
        .ends_with(digits)
    {
        // The right spelling is withheld: pasting it would hide a mistyped digit.
        return Err(format!(
            "{} fails its EIP-55 checksum, so a character may be mistyped; copy the address again from its source",
            quote(text)
        ));
    }
    Ok(Spelled {
        address,
        checksummed: text.starts_with("0x").then_some(text),
    })
}

/// Reads an address without looking at its checksum.
pub fn parse_any_case(text: &str) -> Result<Address, String> {
    let mut bytes = [0; 20];
    match text.trim().as_bytes() {
        [b'0', b'x' | b'X', digits @ ..]
            if digits.len() == 40 && hex::decode_to_slice(digits, &mut bytes).is_ok() =>
        {
            Ok(from_abi(bytes.into()))
        }
        _ => Err(format!(
            "{} is not an address; write `0x` and 40 hex digits",
            quote(text)
        )),
    }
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
    (
        u32::from_be_bytes([a, b, c, d]),
        (rest >> 64) as u64,
        rest as u64,
    )
}
