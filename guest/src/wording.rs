//! Phrases that the module's messages share.

use std::fmt::Display;

use alloy_primitives::U256;

const MAX_QUOTED_CHARS: usize = 90;
const MAX_LISTED_ITEMS: usize = 12;

/// Untrusted text in backticks, cut short, with invisible characters escaped.
pub fn quote(text: &str) -> String {
    if text.is_empty() {
        return "an empty string".to_owned();
    }
    let mut quoted = String::from("`");
    let mut characters = text.chars();
    for character in characters.by_ref().take(MAX_QUOTED_CHARS) {
        match character {
            '"' | '\'' | '\\' => quoted.push(character),
            '`' => quoted.push('\''),
            _ => quoted.extend(character.escape_debug()),
        }
    }
    if characters.next().is_some() {
        quoted.push('…');
    }
    quoted.push('`');
    quoted
}

/// `a, b, c`, ending in `and 7 more` when there are many.
pub fn list(mut items: impl ExactSizeIterator<Item = impl Display>) -> String {
    let shown = items.by_ref().take(MAX_LISTED_ITEMS);
    let shown: Vec<_> = shown.map(|item| item.to_string()).collect();
    match items.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A span of time in its two largest units, such as `3 h 5 min`.
pub fn duration(seconds: u64) -> String {
    let (large, small) = match seconds {
        0..60 => return format!("{seconds} s"),
        60..3_600 => ((60, "min"), (1, "s")),
        3_600..172_800 => ((3_600, "h"), (60, "min")),
        _ => ((86_400, "days"), (3_600, "h")),
    };
    match (seconds / large.0, seconds % large.0 / small.0) {
        (count, 0) => format!("{count} {}", large.1),
        (count, rest) => format!("{count} {} {rest} {}", large.1, small.1),
    }
}

/// `1 payment`, `20 payments`.
pub fn payments(count: U256) -> String {
    format!("{count} payment{}", if count == U256::ONE { "" } else { "s" })
}

/// Suggests the word that `given` probably misspells, or else lists them all.
pub fn suggestion(given: &str, known: &[&str]) -> String {
    let given: String = given.chars().take(MAX_QUOTED_CHARS).collect();
    let given = given.to_ascii_lowercase();
    let distance = |word: &str| strsim::osa_distance(&given, &word.to_ascii_lowercase());
    match known.iter().min_by_key(|word| distance(word)) {
        Some(word) if distance(word) <= word.len().div_ceil(3) => format!("did you mean `{word}`?"),
        _ => format!("use one of {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_bounded_and_cannot_drive_a_terminal() {
        assert_eq!(quote("a\n\u{1b}[2J`\u{202e}"), r"`a\n\u{1b}[2J'\u{202e}`");
        assert_eq!(quote(&"é".repeat(5_000)), format!("`{}…`", "é".repeat(90)));
    }

    #[test]
    fn durations_keep_their_two_largest_units() {
        let spans = [59, 61, 900, 11_130, 86_400, 266_400].map(duration);
        assert_eq!(spans, ["59 s", "1 min 1 s", "15 min", "3 h 5 min", "24 h", "3 days 2 h"]);
    }
}
