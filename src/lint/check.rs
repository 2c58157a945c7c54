//! Whether a checkpoint adds up. Reading reports these findings, and saving stops at any refusal among them.

use super::{Finding, Rule};
use crate::base::limits::{KEY, NESTING};
use crate::base::text::listed;
use crate::base::{Error, ErrorKind, Result};
use crate::graph::lower::{self, Plan};
use crate::model::space::numbers_text;
use crate::model::tensor::Finiteness;
use crate::model::{Algorithm, Checkpoint, DType, Space, Statistics, Tensor, Value};
use crate::python::names::{Family, Known, RecordKind, Role};

/// `data` keys that have a field of their own, or that SB3 rebuilds. An attribute must not shadow one.
const RESERVED: [&str; 15] = [
    "policy_class", "policy_kwargs", "observation_space", "action_space", "num_timesteps", "_total_timesteps",
    "_current_progress_remaining", "_n_updates", "_last_lstm_states", "learning_rate", "lr_schedule", "clip_range", "clip_range_vf",
    "exploration_schedule", "delta_std_schedule",
];

impl Checkpoint {
    /// Checks that the checkpoint adds up, as [`save`](Self::save) does first.
    ///
    /// # Errors
    /// Of kind [`ErrorKind::Invalid`], with a finding for each wrong shape, missing tensor or non-finite weight.
    pub fn validate(&self) -> Result<()> {
        if !self.refused.is_empty() {
            return Err(Error::new(ErrorKind::Refused, format!("the checkpoint lacks what was refused: {}", listed(&self.refused))));
        }
        self.check_structure()?;
        let refusals: Vec<_> = self.findings()?.into_iter().filter(Finding::is_refusal).collect();
        if refusals.is_empty() { Ok(()) } else { Err(Error::from_findings(ErrorKind::Invalid, refusals)) }
    }

    /// What no file from SB3 gets wrong, and no writer could put into one.
    pub(crate) fn check_structure(&self) -> Result<()> {
        let invalid = |message: String| Err(Error::invalid(message));
        self.observation_space.check(0)?;
        self.action_space.check(0)?;
        if let Some(statistics) = &self.statistics {
            statistics.check()?;
            statistics.check_against(&self.observation_space)?;
        }
        let family = self.policy_class.role().map(|role| if let Role::Policy(family, _) = role { Some(family) } else { None });
        let is_related =
            |family: Family| family == self.algorithm.family() || family == Family::ArsLinear && self.algorithm == Algorithm::Ars;
        if !self.policy_class.is_users() && !family.flatten().is_some_and(is_related) {
            return invalid(format!("{} is not a policy of {}", self.policy_class, self.algorithm));
        }
        let is_reserved = |key: &&str| RESERVED.contains(key) || self.schedules.contains(key);
        if let Some(key) = self.attributes.names().find(is_reserved) {
            return invalid(format!("`{key}` has a place of its own, and cannot be an attribute"));
        }
        let is_schedule_key = |key: &str| {
            !RESERVED.contains(&key) || key.starts_with("clip_range") || matches!(key, "learning_rate" | "exploration_schedule")
        };
        if let Some(key) = self.schedules.names().find(|key| !is_schedule_key(key)) {
            return invalid(format!("`{key}` cannot be a schedule"));
        }
        if self
            .schedules
            .get("exploration_schedule")
            .is_some_and(|given| !self.derived_exploration().is_some_and(|derived| derived.is_close(given, 1e-12)))
        {
            return invalid(
                "`exploration_schedule` must follow from exploration_initial_eps, exploration_final_eps and exploration_fraction"
                    .to_owned(),
            );
        }
        let is_member_name =
            |name: &str| !name.is_empty() && name.chars().all(|character| character.is_ascii_alphanumeric() || "_.-".contains(character));
        let is_taken = |name: &str| {
            matches!(name, "policy" | "pytorch_variables" | "tensors" | "state")
                || self.optimizers.contains(name) && self.modules.contains(name)
        };
        if let Some(name) = self.optimizers.names().chain(self.modules.names()).find(|name| !is_member_name(name) || is_taken(name)) {
            return invalid(format!("`{name}` cannot name an optimizer or a module"));
        }
        for (key, optimizer) in self.optimizers.iter() {
            let maps = optimizer.groups.iter().map(|group| &group.settings).chain(optimizer.parameters().map(|parameter| &parameter.state));
            let maps = maps.chain([&optimizer.extras]);
            if let Some((name, _)) = maps.flat_map(crate::model::Map::iter).find(|(_, value)| !is_plain(value)) {
                return invalid(format!("`{name}` of `{key}` is neither a tensor nor plain data"));
            }
        }
        self.values().try_for_each(|(key, value)| KEY.check(key.len()).and_then(|()| check_value(value).map_err(|error| error.within(key))))
    }

    /// Proves that the tensors are those that the network calls for.
    pub(crate) fn check_network(&self) -> Result<()> {
        self.observation_space.check(0)?;
        self.action_space.check(0)?;
        let wrong = lower::plan(self)?.map(|plan| self.wrong_shapes(&plan)).transpose()?.flatten();
        wrong.map_or(Ok(()), |finding| Err(Error::from_findings(ErrorKind::Invalid, vec![finding])))
    }

    pub(crate) fn findings(&self) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        let plan = if self.is_network_refused() { Ok(None) } else { lower::plan(self) };
        match &plan {
            Ok(Some(plan)) => found.extend(self.wrong_shapes(plan)?),
            Ok(None) => {}
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error.clone()),
            Err(error) => found.push(Finding::refused(Rule::ShapeMismatch, "policy_kwargs", error.to_string())),
        }
        let plan = plan.ok().flatten();
        if found.is_empty() && !self.is_network_refused() && !self.is_refused("pytorch_variables.pth") && !self.is_refused("ent_coef") {
            found.extend(self.wrong_optimizers(plan.as_ref().is_some_and(|plan| !plan.is_open)));
        }
        found.extend(self.wrong_settings());
        found.extend(self.broken_relations());
        found.extend(self.non_finite(plan.as_ref())?);
        found.extend(self.wrong_schedules());
        found.extend(self.old_bounds()?);
        found.extend(self.statistics.as_ref().and_then(|statistics| self.other_count(statistics)));
        Ok(found)
    }

    fn wrong_shapes(&self, plan: &Plan) -> Result<Option<Finding>> {
        let mut problems = Vec::new();
        for (name, shape) in plan.shapes.iter() {
            match self.tensors.get(name) {
                None => problems.push(format!("`{name}` is missing")),
                Some(tensor) if tensor.shape() != shape => {
                    problems.push(format!("`{name}` has the shape {:?}, not {shape:?}", tensor.shape()))
                }
                Some(_) => {}
            }
        }
        for (name, tensor) in self.tensors.iter() {
            if !plan.is_open && !plan.shapes.contains(name) {
                problems.push(format!("`{name}` has no place"));
            } else if let Some(original) = self.original_of(name)
                && !self.tensors.get(&original).map_or(Ok(true), |other| other.equals(tensor))?
            {
                problems.push(format!("`{name}` differs from `{original}`, which it shares"));
            }
        }
        let message = format!("the tensors contradict the spaces or policy_kwargs: {}", listed(&problems));
        Ok((!problems.is_empty()).then(|| Finding::refused(Rule::ShapeMismatch, "policy", message)))
    }

    /// `VecNormalize` counts each step that the model does, and a few resets besides.
    fn other_count(&self, statistics: &Statistics) -> Option<Finding> {
        let counts = statistics.observations.iter().chain([&statistics.returns]).map(|moments| moments.count);
        let seen = counts.fold(0.0, f64::max);
        let trained = self.progress.num_timesteps as f64;
        let environments = self.attributes.get("n_envs").and_then(Value::as_f64).unwrap_or(1.0);
        let slack = 0.05 * trained + 4.0 * environments;
        // Frozen statistics may be older than the model.
        let is_too_few = seen < trained - slack && (statistics.training || seen <= 4.0 * environments);
        if !is_too_few && seen <= trained + slack {
            return None;
        }
        let message = format!("have seen {seen:.0} steps and the model {trained}, so they may be from another run or another point of it");
        Some(Finding::kept(Rule::StatisticsMismatch, "statistics", message))
    }

    fn non_finite(&self, plan: Option<&Plan>) -> Result<Vec<Finding>> {
        let mut found = Vec::new();
        let mut report = |key: &str, tensors: Vec<(&str, &Tensor, Finiteness)>| {
            let mut names = Vec::new();
            for (name, tensor, tolerated) in tensors {
                names.extend((tensor.finiteness()? > tolerated).then_some(name));
            }
            if !names.is_empty() {
                found.push(Finding::refused(Rule::NonFinite, key, format!("holds NaN or infinity in {}", listed(&names))));
            }
            Ok::<_, Error>(())
        };
        // A user's own layer may hold infinity on purpose, as an attention mask does.
        let tolerated =
            |name| if plan.is_some_and(|plan| plan.shapes.contains(name)) { Finiteness::Finite } else { Finiteness::HasInfinity };
        report("policy", self.tensors.iter().map(|(name, tensor)| (name, tensor, tolerated(name))).collect())?;
        report("pytorch_variables", self.variables.iter().map(|(name, tensor)| (name, tensor, Finiteness::Finite)).collect())?;
        for (key, optimizer) in self.optimizers.iter() {
            let states = optimizer
                .parameters()
                .flat_map(|parameter| parameter.state.names().filter_map(|name| Some((name, parameter.tensor(name)?))));
            report(key, states.map(|(name, tensor)| (name, tensor, Finiteness::Finite)).collect())?;
        }
        if found.iter().all(|finding| self.optimizers.contains(&finding.key)) {
            found = found.into_iter().map(|finding| finding.clone().with("--drop", finding.key)).collect();
        }
        if self.statistics.as_ref().is_some_and(|statistics| !statistics.is_finite()) {
            found.push(Finding::refused(Rule::NonFinite, "statistics", "holds NaN or infinity"));
        }
        Ok(found)
    }

    fn wrong_schedules(&self) -> Vec<Finding> {
        let mut found = Vec::new();
        let replace = |finding: Finding, key: &str| Self::suggest_constant(Some(self), key, finding);
        for &key in self.algorithm.schedules() {
            match self.schedules.get(key) {
                None if !self.is_refused(key) => {
                    found.push(replace(Finding::refused(Rule::UnsupportedValue, key, "is missing"), key));
                }
                Some(schedule) if schedule.as_constant() == Some(0.0) && key != "delta_std" => {
                    found.push(replace(Finding::kept(Rule::ZeroLearningRate, key, "is always 0, so training would change nothing"), key));
                }
                _ => {}
            }
        }
        for (key, _) in self.schedules.iter().filter(|(_, schedule)| [1.0, 0.5, 0.0].iter().all(|&at| schedule.at(at).is_err())) {
            found.push(replace(Finding::refused(Rule::NonFinite, key, "has no real value at progress 1, 0.5 or 0"), key));
        }
        found
    }

    /// Gives `finding` a constant for the schedule `key` as its remedy, and says where that comes from.
    pub(crate) fn suggest_constant(checkpoint: Option<&Self>, key: &str, finding: Finding) -> Finding {
        let last_rate = checkpoint.and_then(Self::last_rate);
        let (value, origin) = match (key, last_rate) {
            ("learning_rate", Some(rate)) => (rate, "the optimizer's last rate, as a constant"),
            ("learning_rate", None) => (3e-4, "only a common value, not the file's"),
            ("delta_std", _) => (0.05, "only SB3's default, not the file's value"),
            _ => (0.2, "only SB3's default clip range, not the file's value"),
        };
        let value = Value::Float(value);
        finding.with_caveat(&format!("the suggested {value} is {origin}")).with("--set", format!("{key}={value}"))
    }

    /// To three digits, unless it has decayed to nothing.
    fn last_rate(&self) -> Option<f64> {
        let (_, optimizer) = self.optimizers.iter().next()?;
        let rate = optimizer.groups.first()?.settings.get("lr")?.as_f64()?;
        if rate.is_normal() && rate > 1e-7 { format!("{rate:.2e}").parse().ok() } else { None }
    }

    fn old_bounds(&self) -> Result<Option<Finding>> {
        const OLD_CARTPOLE: [f32; 4] = [4.8, f32::MAX, 0.418_879_03, f32::MAX];
        let Space::Box { low, high } = &self.observation_space else { return Ok(None) };
        if low.dtype() != DType::F32 || low.shape() != [4] {
            return Ok(None);
        }
        if high.to_f32()? != OLD_CARTPOLE || low.to_f32()? != OLD_CARTPOLE.map(|bound| -bound) {
            return Ok(None);
        }
        let message = "has the bounds of CartPole before Gymnasium 1.0. If this is CartPole, its 3.4e38 has since become infinity";
        let mut finding = Finding::kept(Rule::ObservationBounds, "observation_space", message);
        for (side, sign) in [("low", -1.0), ("high", 1.0)] {
            let bounds = OLD_CARTPOLE.map(|bound| sign * if bound == f32::MAX { f32::INFINITY } else { bound });
            let text = numbers_text(&Tensor::from_f32(&[4], &bounds)?, bounds.len());
            finding = finding.with("--set", format!("observation_space.{side}={text}"));
        }
        Ok(Some(finding))
    }
}

/// Whether torch's `weights_only` loads it.
fn is_plain(value: &Value) -> bool {
    let mut is_plain = true;
    value.walk(&mut |value, depth| {
        let is_scalar = value.as_f64().is_some() || matches!(value, Value::None | Value::Str(_) | Value::Tensor(_));
        is_plain &= NESTING.check(depth).is_ok() && (is_scalar || matches!(value, Value::List(_) | Value::Tuple(_) | Value::Dict(_)));
    });
    is_plain
}

/// Proves that a pickle of `value` would only ever build data.
pub(crate) fn check_value(value: &Value) -> Result<()> {
    let mut result = Ok(());
    value.walk(&mut |value, depth| {
        let problem = match value {
            Value::Object(class, fields) if class.known() == Some(Known::Device) && fields.is_empty() => Ok(()),
            Value::Object(class, _) if !matches!(class.known(), Some(Known::Record(kind)) if kind != RecordKind::VecNormalize) => {
                Err(Error::invalid(format!("an instance of {class} cannot be stored")))
            }
            Value::Class(class) if class.is_forbidden() => Err(Error::invalid(format!("{class} can never be allowed"))),
            Value::Array(array) if !array.dtype().is_numpy() => Err(Error::invalid(format!("numpy has no {}", array.dtype()))),
            Value::DType(dtype) if !dtype.is_numpy() => Err(Error::invalid(format!("numpy has no {dtype}"))),
            Value::ObjectArray(shape, items) if crate::model::tensor::element_count(shape).ok() != Some(items.len()) => {
                Err(Error::invalid(format!("{} items do not have the shape {shape:?}", items.len())))
            }
            Value::Space(space) => space.check(depth),
            Value::Schedule(schedule) if !schedule.is_finite() => Err(Error::invalid(format!("the schedule {schedule} is not finite"))),
            _ => NESTING.check(depth),
        };
        if result.is_ok() {
            result = problem;
        }
    });
    result
}
