//! The text of a `pathlib` path. Up to Python 3.12 a pickle holds its parts, and since then the
//! segments as they were given.

/// An absolute segment discards those before it, as in Python. The parts are joined by `/`, which
/// every system takes.
pub(super) fn joined(segments: &[&str], is_windows: bool) -> String {
    let separators: &[char] = if is_windows { &['/', '\\'] } else { &['/'] };
    let mut drive = "";
    let mut root = "";
    let mut parts = Vec::new();
    for &segment in segments {
        let has_drive = is_windows && segment.get(1..2) == Some(":");
        let (new_drive, rest) = segment.split_at(if has_drive { 2 } else { 0 });
        let is_share = rest
            .chars()
            .take_while(|character| separators.contains(character))
            .count()
            == 2;
        if has_drive && !new_drive.eq_ignore_ascii_case(drive) || is_share {
            drive = new_drive;
            root = "";
            parts.clear();
        }
        if rest.starts_with(separators) {
            root = if is_share { "//" } else { "/" };
            parts.clear();
        }
        parts.extend(
            rest.split(separators)
                .filter(|part| !matches!(*part, "" | ".")),
        );
    }
    let path = format!("{drive}{root}{}", parts.join("/"));
    if path.is_empty() {
        ".".to_owned()
    } else {
        path
    }
}

#[cfg(test)]
mod tests {
    use super::joined;

    #[test]
    fn segments_join_as_in_pathlib() {
        assert_eq!(joined(&["runs", "/srv/tb"], false), "/srv/tb");
        assert_eq!(joined(&["./runs/", "", "a//b"], false), "runs/a/b");
        assert_eq!(joined(&["/", "srv", "a\\b"], false), "/srv/a\\b");
        assert_eq!(joined(&[], false), ".");
        assert_eq!(joined(&["runs", "D:\\logs", "a"], true), "D:/logs/a");
        assert_eq!(joined(&["C:\\runs", "\\logs"], true), "C:/logs");
        assert_eq!(
            joined(&["C:\\runs", "\\\\host\\share\\", "a"], true),
            "//host/share/a"
        );
    }
}
