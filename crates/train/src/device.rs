//! From a device's name to its back end.

use ckpt_kernels::Cpu;

use crate::error::{Error, Result};
use crate::options::Options;
use ckpt_nn::backend::Backend;
use ckpt_nn::cpu::OwnKernels;
use ckpt_nn::slots::Slots;

/// Below this many weights, more threads only slow a network down.
const SMALL_NETWORK: usize = 100_000;
/// Beyond this, a part of a matmul is too small to pay for handing it over.
const USUAL_THREADS: usize = 8;
const MOST_THREADS: usize = 1024;

pub(crate) fn open(slots: &Slots, seed: u64, options: &Options) -> Result<Box<dyn Backend>> {
    let threads = match options.threads {
        Some(threads) => threads.clamp(1, MOST_THREADS),
        None if slots.array_len() < SMALL_NETWORK => 1,
        None => {
            std::thread::available_parallelism().map_or(1, |cores| cores.get().min(USUAL_THREADS))
        }
    };
    let name = options.device.as_deref().unwrap_or("cpu");
    let is_of_torch = matches!(name, "cuda" | "mps" | "torch-cpu")
        || name
            .strip_prefix("cuda:")
            .is_some_and(|index| index.parse::<u16>().is_ok());
    let why = match name {
        "cpu" => match Cpu::new().with_threads(threads) {
            Ok(cpu) => return Ok(Box::new(OwnKernels::new(cpu, slots, seed))),
            Err(error) => format!("{threads} threads do not start: {error}"),
        },
        #[cfg(feature = "torch")]
        _ if is_of_torch => match ckpt_nn::torch::device(name) {
            Ok(device) => return Ok(Box::new(ckpt_nn::torch::Torch::new(device, threads, slots, seed)?)),
            Err(why) => why,
        },
        #[cfg(not(feature = "torch"))]
        _ if is_of_torch => "it needs libtorch, and this build lacks the feature `torch`; scripts/resume.sh makes one that has it".to_owned(),
        _ => "expected cpu, cuda, cuda:N, mps or torch-cpu".to_owned(),
    };
    Err(Error::invalid(format!(
        "the device `{name}` cannot be used: {why}"
    )))
}
