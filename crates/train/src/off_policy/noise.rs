//! SB3's `NormalActionNoise` and `OrnsteinUhlenbeckActionNoise`.

use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use crate::error::{Error, Result};
use crate::settings::Settings;
use ckpt_core::model::{ClassKind, Map, RecordKind, Value, keys};
use ckpt_core::{Remedy, message};

const NOISE: Option<ClassKind> = Some(ClassKind::Record(RecordKind::Noise));

/// Each list has a number for each action.
pub(super) struct ActionNoise {
    mean: Vec<f64>,
    /// The standard deviation of one step's draw.
    sigma: Vec<f64>,
    /// How far the noise returns to its mean in a step. Plain normal noise returns all the way.
    pull: f64,
    initial: Vec<f64>,
    /// Whether numpy would draw one number for all actions.
    shares_draw: bool,
    /// The last noise of each environment.
    states: Vec<f64>,
}

fn wrong(name: &str) -> Error {
    Error::invalid(message![
        format!("`{name}` of `action_noise` does not fit the actions; pass "),
        Remedy::set("action_noise", "VALUE"),
        ", or set it to None"
    ])
}

/// An array, a list or a number, with one entry or one for each action.
fn numbers(fields: &Map<Value>, name: &str, actions: usize) -> Result<Vec<f64>> {
    let numbers = match fields.get(name) {
        Some(Value::Array(array)) => Some(array.to_f64()?),
        Some(Value::List(items) | Value::Tuple(items)) => {
            items.iter().map(Value::as_scalar).collect()
        }
        other => other.and_then(Value::as_scalar).map(|number| vec![number]),
    };
    match numbers {
        Some(numbers)
            if [1, actions].contains(&numbers.len())
                && numbers.iter().all(|number| number.is_finite()) =>
        {
            Ok(numbers)
        }
        _ => Err(wrong(name)),
    }
}

impl ActionNoise {
    pub fn of(settings: Settings, actions: usize) -> Result<Option<Self>> {
        let mut noise = settings.get(keys::ACTION_NOISE);
        if let Some(Value::Object(_, fields)) = &noise
            && let Some(base) = fields.get("_base_noise")
        {
            noise = Some(base.clone());
        }
        let fields = match noise {
            None => return Ok(None),
            Some(Value::Object(class, fields)) if class.kind() == NOISE => fields,
            Some(other) => {
                return Err(Error::unsupported(format!(
                    "this runtime cannot explore with {other}"
                )));
            }
        };
        let mean = numbers(&fields, "_mu", actions)?;
        let mut sigma = numbers(&fields, "_sigma", actions)?;
        let mut shares_draw = mean.len() == 1;
        let mut pull = 1.0;
        let mut initial = vec![0.0];
        if fields.contains("_theta") {
            let dt = numbers(&fields, "_dt", 1)?[0];
            pull = numbers(&fields, "_theta", 1)?[0] * dt;
            for sigma in &mut sigma {
                *sigma *= dt.sqrt();
            }
            if fields
                .get("initial_noise")
                .is_some_and(|value| !value.is_none())
            {
                initial = numbers(&fields, "initial_noise", actions)?;
            }
        } else {
            shares_draw &= sigma.len() == 1;
        }
        let [mean, sigma, initial] =
            [mean, sigma, initial].map(|numbers| numbers.repeat(actions / numbers.len()));
        Ok(Some(Self {
            mean,
            sigma,
            pull,
            initial,
            shares_draw,
            states: Vec::new(),
        }))
    }

    /// Adds to each environment's action, from -1 to 1. The noise of those whose episode `starts`
    /// begins anew.
    pub fn add(&mut self, actions: &mut [f32], starts: &[bool], random: &mut impl Rng) {
        let width = self.mean.len();
        self.states.resize(actions.len(), 0.0);
        for ((action, state), &is_start) in actions
            .chunks_mut(width)
            .zip(self.states.chunks_mut(width))
            .zip(starts)
        {
            if is_start {
                state.copy_from_slice(&self.initial);
            }
            let mut draw: f64 = 0.0;
            for axis in 0..width {
                if axis == 0 || !self.shares_draw {
                    draw = random.sample(StandardNormal);
                }
                state[axis] +=
                    self.pull * (self.mean[axis] - state[axis]) + self.sigma[axis] * draw;
                action[axis] = (action[axis] + state[axis] as f32).clamp(-1.0, 1.0);
            }
        }
    }
}
