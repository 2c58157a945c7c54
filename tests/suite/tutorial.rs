//! Runs the commands of `docs/tutorial.md`, and compares what they print.

use crate::support::{Folder, fixture, repository};

/// In the page, `...` at the end of a line stands for the rest of that line.
#[test]
#[cfg_attr(windows, ignore = "the page shows the quotes of a POSIX shell")]
fn the_tutorial_shows_real_output() {
    let page = std::fs::read_to_string(repository("docs/tutorial.md")).unwrap();
    let folder = Folder::new().with("old.zip", fixture("ppo-sym.zip"));
    let blocks = page.split("```console\n$ ").skip(1);
    let mut count = 0;
    for block in blocks {
        let mut lines = block.split("```").next().unwrap().lines();
        let command = lines.next().unwrap();
        let printed = folder.output(&format!("{command} 2>&1")).stdout;
        let printed = String::from_utf8(printed).unwrap();
        let fits = |(shown, real): (&str, &str)| match shown.strip_suffix("...") {
            Some(start) => real.starts_with(start),
            None => shown == real,
        };
        let is_same = lines.clone().count() == printed.lines().count()
            && lines.zip(printed.lines()).all(fits);
        assert!(is_same, "`{command}` prints:\n{printed}");
        count += 1;
    }
    assert!(count >= 5);
}
