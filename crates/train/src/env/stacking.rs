//! What SB3's `VecFrameStack`, and its old `HER` wrapper, make of an observation.

use ckpt_core::model::{Space, Tensor};

/// Where one number of a wrapped observation comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    /// This place in the environment's observation.
    Fresh(usize),
    /// This place in the wrapped observation before, or zero when an episode starts.
    Earlier(usize),
}

pub(super) type Wrapped = (Space, Vec<Origin>);

pub(super) fn unchanged(space: &Space) -> Option<Wrapped> {
    Some((
        space.clone(),
        (0..space.flat_len()?).map(Origin::Fresh).collect(),
    ))
}

pub(super) fn stacked(space: &Space, frames: usize) -> Option<Wrapped> {
    let (mut parts, mut origins) = (Vec::new(), Vec::new());
    for (key, part) in space.parts() {
        let Space::Box { low, high } = part else {
            return None;
        };
        let sizes = low.shape();
        let is_channel_first = part.is_image() && sizes.iter().min() == sizes.first();
        let axis = if is_channel_first {
            0
        } else {
            sizes.len().checked_sub(1)?
        };
        let columns = sizes[axis..].iter().product::<usize>().max(1);
        for _ in 0..part.flat_len()? / columns {
            let (row, fresh) = (origins.len(), origins.len() / frames);
            origins.extend((row + columns..row + frames * columns).map(Origin::Earlier));
            origins.extend((fresh..fresh + columns).map(Origin::Fresh));
        }
        let mut shape = sizes.to_vec();
        shape[axis] *= frames;
        // SB3 repeats each bound, though the frames themselves follow each other.
        let repeated = |bounds: &Tensor| {
            let bytes = bounds.to_bytes().ok()?;
            let slices =
                bytes.chunks((columns / sizes[axis].max(1)).max(1) * bounds.dtype().size());
            Tensor::from_bytes(
                bounds.dtype(),
                &shape,
                slices.flat_map(|slice| slice.repeat(frames)).collect(),
            )
            .ok()
        };
        parts.push((key, Space::bounded(repeated(low)?, repeated(high)?).ok()?));
    }
    Some((rebuilt(space, parts)?, origins))
}

/// `observation`, and then `desired_goal`.
pub(super) fn joined(space: &Space) -> Option<Wrapped> {
    let (mut lows, mut highs, mut origins) = (Vec::new(), Vec::new(), Vec::new());
    let parts = space.parts();
    for wanted in ["observation", "desired_goal"] {
        let position = parts.iter().position(|(key, _)| *key == Some(wanted))?;
        let start: usize = parts[..position]
            .iter()
            .map(|(_, part)| part.flat_len())
            .sum::<Option<_>>()?;
        let Space::Box { low, high } = parts[position].1 else {
            return None;
        };
        origins.extend((start..start + parts[position].1.flat_len()?).map(Origin::Fresh));
        lows.extend(low.to_f32().ok()?);
        highs.extend(high.to_f32().ok()?);
    }
    Some((Space::vector(&lows, &highs).ok()?, origins))
}

/// A space of the same kind as `like`, from its parts.
pub(super) fn rebuilt(like: &Space, mut parts: Vec<(Option<&str>, Space)>) -> Option<Space> {
    Some(match like {
        Space::Dict(_) => Space::Dict(
            parts
                .into_iter()
                .map(|(key, part)| (key.unwrap_or_default(), part))
                .collect(),
        ),
        _ => parts.pop()?.1,
    })
}
