//! The remedy for a refused value, chosen so that the archive still loads.

use super::Edit;
use crate::Remedy;
use crate::lint::{Finding, Rule};
use crate::model::{Checkpoint, SCHEDULE_KEYS, keys};
use crate::text::is_within;

/// What a model cannot be built without, and what to show in place of a value that only the user
/// knows.
const NEEDED: [(&str, &str); 6] = [
    ("observation_space", "Box(LOW, HIGH, SHAPE, DTYPE)"),
    ("action_space", "Discrete(N)"),
    ("policy_class", "MODULE.CLASS"),
    ("policy_kwargs.activation_fn", "torch.nn.CLASS(ARGUMENTS)"),
    ("policy_kwargs.optimizer_class", "torch.optim.CLASS"),
    ("policy_kwargs", "VALUE"),
];

/// Gives a remedy to each refused value that has none.
pub(crate) fn suggest(findings: &mut [Finding], checkpoint: Option<&Checkpoint>) {
    let is_standalone = checkpoint.is_none();
    let is_rate_refused = findings
        .iter()
        .any(|finding| finding.is_refusal() && finding.key == keys::schedule::LEARNING_RATE);
    for finding in findings.iter_mut().filter(|finding| {
        finding.is_refusal() && finding.remedy.is_empty() && is_of_value(finding.rule)
    }) {
        let key = match finding.exact_key.as_str() {
            "lr_schedule" if is_rate_refused => keys::schedule::LEARNING_RATE,
            "delta_std_schedule" => "delta_std",
            key => key,
        };
        let unsettled = finding.clone();
        *finding = match NEEDED.iter().find(|(needed, _)| is_within(key, needed)) {
            Some((_, placeholder)) => {
                let caveat = format!("only you know what belongs in the place of {placeholder}");
                unsettled
                    .with_caveat(&caveat)
                    .with(Remedy::set(key, placeholder))
            }
            None if SCHEDULE_KEYS.contains(&key) => {
                Checkpoint::suggest_constant(checkpoint, key, unsettled)
            }
            // Nothing can stand in for the weights, or for all that a pickle holds.
            None if matches!(key, "policy.pth" | "pytorch_variables.pth" | "tensors.pth") => {
                continue;
            }
            None if is_standalone && matches!(key, "statistics" | "buffer" | "pickle") => continue,
            None => unsettled.with(Remedy::drop(key.strip_suffix(".pth").unwrap_or(key))),
        };
    }
}

fn is_of_value(rule: Rule) -> bool {
    matches!(
        rule,
        Rule::Bytecode
            | Rule::UnknownName
            | Rule::DangerousName
            | Rule::HiddenCall
            | Rule::UnsupportedValue
    )
}

/// A finding about a setting reads differently if the value was typed just now.
pub(crate) fn in_view_of_edits(finding: Finding, edits: &[Edit]) -> Finding {
    let overlaps = |edit: &&Edit| {
        is_within(&finding.exact_key, &edit.key) || is_within(&edit.key, &finding.exact_key)
    };
    let is_edited = edits.iter().any(|edit| overlaps(&edit));
    let is_set = edits
        .iter()
        .filter(overlaps)
        .any(|edit| edit.value.is_some());
    let drops_itself = finding.remedy == [Remedy::drop(&finding.exact_key)];
    let undoes_edit =
        matches!(&finding.remedy[..], [Remedy::Set { key, .. }] if *key == finding.exact_key);
    match finding.rule {
        // A value that a run has had may be odd. One that is typed is more likely a slip.
        Rule::OddSetting if is_edited => {
            Finding::unfit(finding.rule, &finding.exact_key, finding.message.clone())
        }
        // A key is set after it is dropped, so doing both would change nothing.
        Rule::BadSetting if (drops_itself || undoes_edit) && is_set => {
            Finding::unfit(finding.rule, &finding.exact_key, finding.message.clone())
        }
        Rule::BadSetting if drops_itself => {
            finding.with_caveat("dropping it leaves it to SB3's default")
        }
        _ => finding,
    }
}

/// The placeholder of ours that a user has pasted as it was.
pub(super) fn placeholder_in(text: &str) -> Option<&'static str> {
    NEEDED
        .iter()
        .map(|(_, placeholder)| *placeholder)
        .find(|placeholder| *placeholder == text.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remedy_for(key: &str) -> Vec<Remedy> {
        let mut findings = [Finding::refused(Rule::Bytecode, key, "holds bytecode")];
        suggest(&mut findings, None);
        findings[0].remedy.clone()
    }

    #[test]
    fn only_what_a_model_can_load_without_is_dropped() {
        assert_eq!(remedy_for("my_callback"), [Remedy::drop("my_callback")]);
        assert_eq!(
            remedy_for("action_space"),
            [Remedy::set("action_space", "Discrete(N)")]
        );
        assert_eq!(remedy_for("policy.pth"), []);
    }
}
