//! Showing text that an agent, a module or a remote service wrote.

use std::fmt::{self, Write};

/// Displays text on one line, with everything that could steer a terminal, reorder what follows
/// or hide from the reader written as an escape.
pub struct Inert<T>(pub T);

impl<T: fmt::Display> fmt::Display for Inert<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .to_string()
            .chars()
            .try_for_each(|c| if steers(c) { write!(f, "{}", c.escape_default()) } else { f.write_char(c) })
    }
}

fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{ad}' | '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{3164}' | '\u{ffa0}')
        || matches!(c, '\u{fff9}'..='\u{fffb}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0100}'..='\u{e01ef}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{e0000}'..='\u{e007f}')
}

/// Like [`Inert`], for a chat or a web page, where it must not become markup, a mention or a link.
pub(crate) fn for_chat(text: &str) -> String {
    let chars: Vec<_> = Inert(text).to_string().chars().collect();
    let mut shown = String::with_capacity(text.len());
    for (index, &c) in chars.iter().enumerate() {
        let before = index.checked_sub(1).and_then(|index| chars.get(index)).copied().unwrap_or(' ');
        let after = chars.get(index + 1).copied().unwrap_or(' ');
        let joins = !before.is_whitespace() && !after.is_whitespace();
        let breaks = match c {
            // Amounts and times keep their dots and colons, which no host name or scheme has between digits.
            '.' | '\u{3002}' | '\u{ff0e}' | '\u{ff61}' => joins && !after.is_ascii_digit() && after != '.',
            ':' => joins && !(before.is_ascii_digit() && after.is_ascii_digit()),
            '(' => before == ']',
            '@' => true,
            _ => false,
        };
        match c {
            '&' => shown.push_str("&amp;"),
            '<' => shown.push_str("&lt;"),
            '>' => shown.push_str("&gt;"),
            '(' if breaks => shown.push_str(" ("),
            _ if breaks => shown.extend(['[', c, ']']),
            _ => shown.push(c),
        }
        // A bracket that was added must not close a link's label either.
        if breaks && c != '(' && after == '(' {
            shown.push(' ');
        }
    }
    shown
}

/// At most the first `limit` bytes, marked where cut.
pub(crate) fn clipped(text: &str, limit: usize) -> String {
    match text.split_at(text.floor_char_boundary(limit)) {
        (all, "") => all.to_owned(),
        (start, _) => format!("{start}…"),
    }
}

/// Like `String::from_utf8_lossy`, and several times as fast on text that is valid.
pub(crate) fn lossy(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
