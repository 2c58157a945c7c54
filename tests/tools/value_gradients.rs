//! For `tests/python/test_random_networks.py`: one pass of an on-policy critic and its gradients, in each mode.
//!
//! It takes a checkpoint and a JSON list of flat observations, and prints JSON. Row `i` has the weight `i + 1` in the loss.

use std::collections::BTreeMap;
use std::error::Error;

use ckpt_core::Checkpoint;
use ckpt_core::lowering::{Emitter, Mode};
use ckpt_kernels::Cpu;
use ckpt_nn::backend::{Array, Backend};
use ckpt_nn::cpu::OwnKernels;
use ckpt_nn::pass::{Goal, Pass};
use ckpt_nn::slots::{SlotId, Slots};
use serde_json::{Value, json};

fn one_pass(
    checkpoint: &Checkpoint,
    mode: Mode,
    observations: &[f32],
) -> Result<Value, Box<dyn Error>> {
    let blueprint = checkpoint.checked_blueprint()?;
    let mut slots = Slots::default();
    for (name, tensor) in checkpoint.tensors.iter() {
        if checkpoint.original_of(name).is_none() && !checkpoint.is_constant(name) {
            slots.place(name, tensor.shape());
        }
    }
    let mut backend = OwnKernels::new(Cpu::new(), &slots, 0);
    for (name, slot) in slots.iter() {
        backend.write(
            Array::Weights,
            slot.range.start,
            &checkpoint.tensor_named(name)?.to_f32()?,
        )?;
    }
    let mut emitter = Emitter::new(checkpoint, &blueprint, &slots, mode).with_flat_inputs()?;
    let outputs = emitter.emit(&[blueprint.value.ok_or("it has no value")?])?;
    emitter.graph.fold_constants(&outputs)?;
    let learns = |slot| checkpoint.is_weight(slots.name(slot));
    let mut pass = Pass::new(
        &mut backend,
        emitter.graph,
        &outputs,
        Goal::Parameters(&learns),
    )?;

    let rows = observations.len() / blueprint.observation_len;
    pass.forward(&mut backend, rows, &[observations, &[], &[], &[]], None)?;
    pass.outputs[0].grads = (1..=rows).map(|weight| weight as f32).collect();
    pass.backward(&mut backend)?;
    let read = |array, chosen: &[SlotId]| {
        let entry = |&slot: &SlotId| {
            let range = slots[slot].range.clone();
            let mut values = vec![0.0; range.len()];
            backend
                .read(array, range.start, &mut values)
                .map(|()| (slots.name(slot), values))
        };
        chosen
            .iter()
            .map(entry)
            .collect::<Result<BTreeMap<_, _>, _>>()
    };
    Ok(json!({
        "values": pass.outputs[0].values,
        "gradients": read(Array::Gradient, &pass.slots)?,
        "state": read(Array::Weights, &pass.updated)?,
    }))
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, path, observations] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: value_gradients CHECKPOINT OBSERVATIONS".into());
    };
    let checkpoint = Checkpoint::open(path)?;
    let observations: Vec<f32> = serde_json::from_str(observations)?;
    let [evaluation, training] =
        [Mode::Evaluation, Mode::Training].map(|mode| one_pass(&checkpoint, mode, &observations));
    println!("{}", json!([evaluation?, training?]));
    Ok(())
}
