//! Spells remedies as the programs' flags.

use std::ffi::OsString;

use ckpt_core::{Message, Remedy, Rule};
use indexmap::IndexSet;

use super::shell::{path_argument, shell_argument};

/// The words of a command line, unquoted.
fn words(remedy: &Remedy) -> Vec<OsString> {
    let (flag, argument): (_, Option<OsString>) = match remedy {
        Remedy::Set { key, value } => ("--set", Some(format!("{key}={value}").into())),
        Remedy::Drop(key) => ("--drop", Some(key.into())),
        Remedy::Allow(class) => ("--allow", Some(class.into())),
        Remedy::Import(module) => ("--import", Some(module.into())),
        Remedy::Statistics(Some(file)) => ("--vecnormalize", Some(path_argument(file))),
        Remedy::Statistics(None) => ("--vecnormalize", Some("FILE".into())),
        Remedy::NoStatistics => ("--no-vecnormalize", None),
        Remedy::PortableFormat => ("--format", Some("portable".into())),
        Remedy::OldestSb3(release) => ("--sb3", Some(release.to_string().into())),
        Remedy::MaxSize(bytes) if bytes % (1 << 30) == 0 => {
            ("--max-size", Some(format!("{}G", bytes >> 30).into()))
        }
        Remedy::MaxSize(bytes) => ("--max-size", Some(bytes.to_string().into())),
        Remedy::Overwrite => ("--force", None),
        Remedy::Migrate { old, new } => {
            return vec![
                "ckpt-migrate".into(),
                path_argument(old),
                path_argument(new),
            ];
        }
        Remedy::Timesteps => ("--timesteps", Some("N".into())),
        Remedy::Until => ("--until", Some("STEP".into())),
        Remedy::ReplayBuffer(file) => ("--replay-buffer", Some(path_argument(file))),
        Remedy::NoReplayBuffer => ("--no-replay-buffer", None),
        Remedy::Refill => ("--refill", Some("N".into())),
        Remedy::OneEnvironment => ("--n-envs", Some("1".into())),
        Remedy::MaxSteps => ("--max-steps", Some("N".into())),
        Remedy::Environment => ("--env", Some("ID".into())),
        Remedy::Factory => ("--env-factory", Some("MODULE:FUNCTION".into())),
        Remedy::FrameStack(frames) => ("--frame-stack", Some(frames.to_string().into())),
        Remedy::TimeLimit => ("--time-limit", Some("N".into())),
        Remedy::RawFrames => ("--raw-frames", None),
        Remedy::Continue => ("--continue", None),
        Remedy::Python => ("--python", Some("PY".into())),
        Remedy::NoMasking => ("--no-masking", None),
    };
    match argument {
        // It would be read as a flag of its own.
        Some(text) if text.as_encoded_bytes().starts_with(b"-") => {
            vec![format!("{flag}={}", text.display()).into()]
        }
        _ => [flag.into()].into_iter().chain(argument).collect(),
    }
}

/// The words for JSON, unquoted.
pub fn unquoted(remedies: &[Remedy]) -> Vec<String> {
    let words = remedies.iter().flat_map(words);
    words
        .map(|word| word.to_string_lossy().into_owned())
        .collect()
}

/// Each of `remedies` once, quoted for the user's shell.
pub fn line<'a>(remedies: impl IntoIterator<Item = &'a Remedy>) -> String {
    let words = IndexSet::<_>::from_iter(remedies)
        .into_iter()
        .flat_map(words);
    Vec::from_iter(words.map(|word| shell_argument(&word))).join(" ")
}

/// The same with a space in front, to append to a command.
pub fn appended<'a>(remedies: impl IntoIterator<Item = &'a Remedy>) -> String {
    format!(" {}", line(remedies)).trim_end().to_owned()
}

/// What to do about the findings of `rule`.
pub fn fix(rule: Rule) -> String {
    rule.fix(|option| format!("`--{option}`"))
}

pub fn text(message: &Message) -> String {
    message.spelled(|remedy| line([remedy]))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn an_argument_is_never_read_as_a_flag() {
        let remedies = [
            Remedy::drop("-x"),
            Remedy::Statistics(Some("-s.pkl".into())),
        ];
        let words = unquoted(&remedies);
        assert_eq!(words[..2], ["--drop=-x", "--vecnormalize"]);
        assert_eq!(Path::new(&words[2]), Path::new(".").join("-s.pkl"));
    }
}
