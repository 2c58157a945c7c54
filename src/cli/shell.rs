//! Quotes the words of a suggested command for the user's shell.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use ckpt_core::text::{is_hidden, posix_word};

/// Quotes `word` so that the shells of this system read it as one literal argument, on one line.
pub fn shell_word(word: &str) -> String {
    shell_argument(word.as_ref())
}

/// As [`shell_word`], for a word that need not be UTF-8.
pub(crate) fn shell_argument(word: &OsStr) -> String {
    if cfg!(windows) {
        windows_word(&word.to_string_lossy())
    } else {
        posix_word(word)
    }
}

/// A path as one argument of a command, which cannot be taken for a flag.
pub(crate) fn shell_path(path: &Path) -> String {
    shell_argument(&path_argument(path))
}

/// A path that cannot be taken for a flag.
pub fn path_argument(path: &Path) -> OsString {
    if path.as_os_str().as_encoded_bytes().starts_with(b"-") {
        return Path::new(".").join(path).into();
    }
    path.into()
}

/// Double quotes are all that cmd, PowerShell and Git Bash share. No escape works inside them in
/// all three, so a character that any of them acts on is written as `<U+0024>`, which
/// [`unescaped`] reads back. No Windows file name holds a `<`.
fn windows_word(word: &str) -> String {
    if !word.is_empty()
        && word
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-+=./:".contains(&byte))
    {
        return word.to_owned();
    }
    let mut quoted = String::from('"');
    for (position, character) in word.char_indices() {
        let rest = &word[position..];
        // PowerShell takes typographic quotes for plain ones.
        let is_active = matches!(
            character,
            '"' | '$' | '`' | '%' | '!' | '\u{201c}'..='\u{201e}'
        ) || is_hidden(character)
            || rest == "\\"
            || rest.starts_with(r"\\")
            || rest.starts_with("<U+")
            || rest.starts_with("##[");
        if is_active {
            quoted += &format!("<U+{:04X}>", u32::from(character));
        } else {
            quoted.push(character);
        }
    }
    quoted + "\""
}

/// An argument of one of our programs, without the escapes of a suggested command.
pub(crate) fn unescaped(word: &OsStr) -> OsString {
    match word.to_str() {
        Some(text) if cfg!(windows) => without_code_points(text).into(),
        _ => word.to_owned(),
    }
}

fn without_code_points(word: &str) -> String {
    let mut pieces = word.split("<U+");
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let escape = piece.split_once('>').and_then(|(digits, rest)| {
            Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, rest))
        });
        match escape {
            Some((character, rest)) => plain += &format!("{character}{rest}"),
            None => plain += &format!("<U+{piece}"),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn posix_words_are_literal() {
        assert_eq!(posix_word("my $(model).zip".as_ref()), "'my $(model).zip'");
        assert_eq!(posix_word("it's".as_ref()), r"'it'\''s'");
        assert_eq!(posix_word("a\n'b".as_ref()), r"$'a\x0a\x27b'");
    }

    #[test]
    fn windows_words_hold_nothing_that_a_shell_acts_on() {
        assert_eq!(windows_word("gamma=0.9"), "gamma=0.9");
        assert_eq!(windows_word(r"my runs\m.zip"), r#""my runs\m.zip""#);
        assert_eq!(windows_word("a,b"), r#""a,b""#);
        for word in [
            "$(calc)",
            "%PATH%",
            "a\"&calc",
            "`n\n",
            r"runs\",
            "<U+0024>",
            "p<U+x",
            "\u{201d};calc",
            "",
        ] {
            let quoted = windows_word(word);
            let inner = &quoted[1..quoted.len() - 1];
            assert!(
                !inner.contains(['"', '$', '`', '%', '\n', '\u{201d}']) && !inner.ends_with('\\'),
                "{quoted}"
            );
            assert_eq!(without_code_points(inner), word);
        }
    }
}
