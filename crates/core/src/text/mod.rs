//! Text helpers: escaping what a file says, and parsing what a user types.

pub(crate) mod literal;
pub(crate) mod scanner;

/// Escapes whatever could move a terminal's cursor, start a new line or reorder the text.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_hidden(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

pub fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(character,
            '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Quotes `word` so that a POSIX shell reads it as one literal argument, on one line.
pub fn posix_word(word: &std::ffi::OsStr) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=.,/:@".contains(byte);
    let bytes = word.as_encoded_bytes();
    match word.to_str() {
        Some(text) if !text.is_empty() && bytes.iter().all(is_plain) => text.to_owned(),
        // A CI runner takes `##[` anywhere in a line for a command, so a pair of quotes goes
        // between.
        Some(text) if !text.chars().any(is_hidden) => {
            format!("'{}'", text.replace('\'', r"'\''").replace("##[", "#''#["))
        }
        _ => {
            let escape = |byte: &u8| {
                if is_plain(byte) {
                    char::from(*byte).to_string()
                } else {
                    format!("\\x{byte:02x}")
                }
            };
            format!("$'{}'", bytes.iter().map(escape).collect::<String>())
        }
    }
}

/// Cuts text that a file can make as long as it likes.
pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// The first few of `items`, and how many more there are.
pub fn listed<T: AsRef<str>>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = items
        .iter()
        .take(SHOWN)
        .map(|item| shortened(item.as_ref(), 120))
        .collect();
    match items.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Whether the dotted `key` is `path` or lies inside it.
pub(crate) fn is_within(key: &str, path: &str) -> bool {
    key.strip_prefix(path)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether a path is absolute on any system, or a URL.
pub(crate) fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\', '~']) || path.get(1..2) == Some(":") || path.contains("://")
}

/// The home folder in which an absolute path lies, such as `/home/ada`.
pub(crate) fn home_folder(path: &str) -> Option<&str> {
    let parts: Vec<_> = path.splitn(4, ['/', '\\']).take(3).collect();
    let taken = match parts[..] {
        ["", "root", _] => 2,
        ["", "home" | "Users", user] if !user.is_empty() => 3,
        [drive, "Users" | "users", user]
            if drive.len() == 2 && drive.ends_with(':') && !user.is_empty() =>
        {
            3
        }
        _ => return None,
    };
    path.get(
        ..parts[..taken]
            .iter()
            .map(|part| part.len() + 1)
            .sum::<usize>()
            - 1,
    )
}

/// A float as Python's `repr` writes it.
pub(crate) fn python_float(value: f64) -> String {
    if value.is_nan() {
        return "nan".to_owned();
    }
    let scientific = format!("{value:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) if !(-4..16).contains(&power) => format!("{digits}e{power:+03}"),
        _ => format!("{value:?}"),
    }
}

/// To four significant digits.
pub fn rounded(value: f64) -> String {
    format!("{:?}", format!("{value:.3e}").parse().unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_print_as_in_python() {
        let cases = [
            (1e-5, "1e-05"),
            (3e-4, "0.0003"),
            (2.0, "2.0"),
            (1.5e16, "1.5e+16"),
            (-0.0, "-0.0"),
        ];
        for (value, text) in cases {
            assert_eq!(python_float(value), text);
        }
        assert_eq!(python_float(f64::NEG_INFINITY), "-inf");
    }

    #[test]
    fn hidden_characters_are_escaped() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é"), r"a\u{1b}[2J\n\u{202e}é");
    }
}
