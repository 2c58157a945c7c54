//! What the first bytes of a file show.

use crate::error::Error;

pub(crate) fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Only protocols 2 to 5 have a mark.
pub(crate) fn is_pickle(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, ..])
}

pub(crate) fn is_legacy_torch(head: &[u8]) -> bool {
    const MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    head.windows(MAGIC.len())
        .take(16)
        .any(|window| window == MAGIC)
}

/// Python's `tarfile` takes any block whose checksum holds for a header, with or without the mark
/// `ustar`.
pub(crate) fn is_tar(head: &[u8]) -> bool {
    let Some(block) = head.get(..512) else {
        return false;
    };
    let field = &block[148..156];
    let stated = if field[0] == 0x80 {
        field[1..]
            .iter()
            .fold(0, |sum, &byte| sum << 8 | i64::from(byte))
    } else {
        let digits = field
            .iter()
            .take_while(|&&byte| byte != 0)
            .filter(|byte| byte.is_ascii_digit());
        digits.fold(0, |sum, &digit| 8 * sum + i64::from(digit - b'0'))
    };
    // The field counts as eight spaces, and some writers add the bytes up as signed.
    let others = block[..148].iter().chain(&block[156..]);
    let unsigned: i64 = others.clone().map(|&byte| i64::from(byte)).sum();
    let signed: i64 = others.map(|&byte| i64::from(byte.cast_signed())).sum();
    stated == unsigned + 256 || stated == signed + 256
}

fn starts_with_any(head: &[u8], starts: &[&str]) -> bool {
    let text = String::from_utf8_lossy(head)
        .trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n'])
        .to_lowercase();
    starts.iter().any(|start| text.starts_with(start))
}

const LFS_POINTER: &[&str] = &["version https://git-lfs"];

const WEB_PAGE: &[&str] = &["<!doctype", "<html", "<head", "<?xml", "<!--"];

/// Whether this is what a failed save, clone or download leaves in place of a file.
pub(crate) fn is_stand_in(head: &[u8]) -> bool {
    matches!(head, [] | [0x80])
        || starts_with_any(head, LFS_POINTER)
        || starts_with_any(head, WEB_PAGE)
}

/// The resource forks and folder settings that macOS adds to a zip.
pub fn is_mac_companion(name: &str, head: &[u8]) -> bool {
    let leaf = name.rsplit('/').next().unwrap_or(name);
    leaf.starts_with("._") && head.starts_with(b"\x00\x05\x16\x07")
        || leaf == ".DS_Store" && head.starts_with(b"\0\0\0\x01Bud1")
}

/// What to do about a pointer or a page that was saved in place of a file.
pub(crate) fn wrong_download(head: &[u8]) -> Option<Error> {
    if starts_with_any(head, LFS_POINTER) {
        Some(Error::foreign(
            "this is a Git LFS pointer, not the file itself; run `git lfs pull`",
        ))
    } else if starts_with_any(head, WEB_PAGE) {
        Some(Error::foreign(
            "this is an HTML page, not the file that it shows; download the raw file instead",
        ))
    } else {
        None
    }
}
