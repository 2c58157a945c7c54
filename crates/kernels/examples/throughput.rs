//! GFLOP/s of the matmul on one core, beside the core's peak and `matrixmultiply`, for the shapes
//! that training meets.

use std::hint::black_box;
use std::time::Instant;

use ckpt_kernels::{Cpu, Left, Start};
use fearless_simd::{Level, dispatch, prelude::*};

/// Rows, depth and columns.
const SHAPES: [[usize; 3]; 7] = [
    [1, 64, 64],
    [64, 64, 64],
    [256, 256, 256],
    [256, 400, 300],
    [1, 256, 1024],
    [81, 512, 64],
    [64, 3136, 512],
];

/// The best of several turns.
fn gigaflops(multiplications: usize, mut work: impl FnMut()) -> f64 {
    let repeats = (200_000_000 / multiplications).max(1);
    let mut best = 0.0_f64;
    for _ in 0..15 {
        let start = Instant::now();
        (0..repeats).for_each(|_| work());
        best = best.max(2e-9 * (multiplications * repeats) as f64 / start.elapsed().as_secs_f64());
    }
    best
}

/// Independent multiply-adds on registers, and nothing else.
#[inline(always)]
fn spin<S: Simd>(simd: S, multiplications: usize) {
    let mut sums = black_box([S::f32s::splat(simd, 1.0); 12]);
    let factor = S::f32s::splat(simd, black_box(0.5));
    for _ in 0..multiplications / (sums.len() * S::f32s::LEN) {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
}

fn main() {
    let peak = gigaflops(
        1 << 24,
        || dispatch!(Level::new(), simd => spin(simd, 1 << 24)),
    );
    println!("peak: {peak:.0}");
    for [rows, depth, columns] in SHAPES {
        let left = ndarray::Array2::from_elem((rows, depth), 0.5_f32);
        let right = ndarray::Array2::from_elem((depth, columns), 0.25_f32);
        let mut out = ndarray::Array2::zeros((rows, columns));
        let multiplications = rows * depth * columns;
        let peer = gigaflops(multiplications, || {
            ndarray::linalg::general_mat_mul(1.0, &left, &right, 0.0, &mut out)
        });
        let [left, right, mut out] =
            [left, right, out].map(|array| array.into_raw_vec_and_offset().0);
        let cpu = Cpu::new();
        let ours = gigaflops(multiplications, || {
            cpu.multiply(
                Left::new(&left, rows, depth),
                &right,
                columns,
                Start::Zero,
                black_box(&mut out),
            )
        });
        println!("{rows} x {depth} x {columns}: {ours:.0}, matrixmultiply {peer:.0}");
    }
}
