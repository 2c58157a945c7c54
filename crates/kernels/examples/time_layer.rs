//! Prints the seconds of a matmul, or of a convolution's three passes, for `benchmarks/kernels.py`.
//!
//! usage: time_layer THREADS ROWS DEPTH COLUMNS
//!        time_layer THREADS BATCH SIDE CHANNELS FILTERS KERNEL STRIDE

use std::hint::black_box;
use std::time::Instant;

use ckpt_kernels::{Convolution, Cpu, Left, Start, Window};

fn print_best(mut work: impl FnMut()) {
    let times = (0..30).map(|_| {
        let start = Instant::now();
        work();
        start.elapsed()
    });
    println!("{}", times.min().unwrap_or_default().as_secs_f64());
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = std::env::args().skip(1).map(|argument| argument.parse());
    match arguments.collect::<Result<Vec<usize>, _>>()?[..] {
        [threads, rows, depth, columns] => {
            let cpu = Cpu::new().with_threads(threads)?;
            let [left, right, mut out] =
                [rows * depth, depth * columns, rows * columns].map(|len| vec![0.5; len]);
            let left = Left::new(&left, rows, depth);
            print_best(|| cpu.multiply(left, &right, columns, Start::Zero, black_box(&mut out)));
        }
        [threads, batch, side, channels, filters, kernel, stride] => {
            let cpu = Cpu::new().with_threads(threads)?;
            let window = Window {
                kernel: [kernel; 2],
                stride: [stride; 2],
                dilation: [1; 2],
            };
            let layer = Convolution {
                image: [side, side, channels],
                filters,
                window,
            };
            let [rows, columns] = window
                .positions([side; 2])
                .ok_or("the kernel does not fit")?;
            let x = vec![0.5; batch * side * side * channels];
            let weight = vec![0.5; kernel * kernel * channels * filters];
            let mut y = vec![0.5; batch * rows * columns * filters];
            let (mut dx, mut d_weight) = (x.clone(), weight.clone());
            print_best(|| layer.forward(&cpu, &x, &weight, Start::Zero, black_box(&mut y)));
            print_best(|| layer.input_gradient(&cpu, &y, &weight, black_box(&mut dx)));
            print_best(|| layer.weight_gradient(&cpu, &x, &y, black_box(&mut d_weight)));
        }
        _ => return Err("it takes four numbers for a matmul, or seven for a convolution".into()),
    }
    Ok(())
}
