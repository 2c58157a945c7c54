//! Runs the tests' command lines where there is no bash: our programs and a few file commands,
//! joined by `&&`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub fn run(programs: &Path, start: &Path, line: &str) -> Output {
    let mut folder = start.to_owned();
    let mut all = Output {
        status: Default::default(),
        stdout: Vec::new(),
        stderr: Vec::new(),
    };
    let words = shlex::split(line).unwrap();
    for command in words.split(|word| word == "&&") {
        let paths: Vec<_> = command[1..].iter().map(|word| folder.join(word)).collect();
        match (command[0].as_str(), &paths[..]) {
            ("cd", [path]) => folder.clone_from(path),
            ("mv", [from, to]) => fs::rename(from, to).unwrap(),
            ("cp", [from, to]) => drop(fs::copy(from, to).unwrap()),
            ("mkdir", [path]) => fs::create_dir(path).unwrap(),
            ("touch", [path]) => fs::write(path, "").unwrap(),
            ("rm", _) => paths
                .iter()
                .flat_map(|path| matching(path))
                .for_each(|path| fs::remove_file(path).unwrap()),
            (program, _) => {
                assert!(program.starts_with("ckpt-"), "`{program}` needs bash");
                let mut process = Command::new(programs.join(program));
                let output = process
                    .args(&command[1..])
                    .current_dir(&folder)
                    .output()
                    .unwrap();
                all.stdout.extend(output.stdout);
                all.stderr.extend(output.stderr);
                all.status = output.status;
                if !all.status.success() {
                    break;
                }
            }
        }
    }
    all
}

fn matching(pattern: &Path) -> Vec<PathBuf> {
    let paths: Vec<_> = glob::glob(pattern.to_str().unwrap())
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert!(!paths.is_empty(), "{} is not there", pattern.display());
    paths
}
