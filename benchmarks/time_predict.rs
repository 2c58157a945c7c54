//! Prints the seconds that `Policy::predict` takes for one observation. `files.py` runs it beside
//! SB3.

use std::hint::black_box;
use std::time::Instant;

use ckpt_migrate::{Checkpoint, Policy};

const CALLS: u32 = 200_000;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let checkpoint = Checkpoint::open(
        std::env::args_os()
            .nth(1)
            .ok_or("usage: time_predict CHECKPOINT")?,
    )?;
    let (policy, observation) = (
        Policy::new(&checkpoint)?,
        vec![0.1; checkpoint.observation_space.flat_len().unwrap_or(0)],
    );
    let start = Instant::now();
    for _ in 0..CALLS {
        black_box(policy.predict(black_box(&observation))?);
    }
    println!("{}", start.elapsed().as_secs_f64() / f64::from(CALLS));
    Ok(())
}
