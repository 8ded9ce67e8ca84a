//! Chain ids.

use crate::wording::quote;

/// The largest integer that every JSON reader holds exactly.
pub const MAX_EXACT_JSON_INTEGER: u64 = (1 << 53) - 1;

/// Reads decimal digits, ignoring spaces around them.
pub fn parse(text: &str) -> Result<u64, String> {
    let digits = text.trim();
    match digits.parse() {
        Ok(id) if id <= MAX_EXACT_JSON_INTEGER && !digits.starts_with('+') => Ok(id),
        _ => Err(format!("{} is not a chain id; write a whole number below 2^53, such as 8453 for Base", quote(text))),
    }
}
