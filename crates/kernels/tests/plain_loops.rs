//! Each kernel against its plain loop in `f64`, with every instruction set that this processor has.

use ckpt_kernels::{
    Activation, Adam, Binary, Convolution, Cpu, Decay, Dense, Left, Start, Strided, Window,
};

/// On both sides of each tile, vector and panel.
const SIZES: [usize; 11] = [1, 2, 3, 5, 8, 15, 16, 17, 49, 64, 131];

/// From -1 to 1, and the same on every run.
fn numbers(len: usize, seed: usize) -> Vec<f32> {
    (0..len)
        .map(|index| ((index * 7 + seed * 13) as f32 * 0.618).sin())
        .collect()
}

fn transposed(cpu: &Cpu, values: &[f32], rows: usize) -> Vec<f32> {
    let mut out = vec![0.0; values.len()];
    cpu.transpose(values, rows, values.len() / rows, &mut out);
    out
}

#[track_caller]
fn assert_near(got: &[f32], wanted: impl Fn(usize) -> f64) {
    for (index, &got) in got.iter().enumerate() {
        let wanted = wanted(index);
        assert!(
            (f64::from(got) - wanted).abs() <= 1e-4 * wanted.abs().max(1.0),
            "{got} at {index}, not {wanted}"
        );
    }
}

fn sum(count: usize, term: impl Fn(usize) -> f32) -> f64 {
    (0..count).map(|index| f64::from(term(index))).sum()
}

fn check_dense(cpu: &Cpu, dense: Dense) {
    let Dense {
        rows,
        inputs,
        outputs,
    } = dense;
    let x = numbers(rows * inputs, 1);
    let w = numbers(outputs * inputs, 2);
    let bias = numbers(outputs, 3);
    let dy = numbers(rows * outputs, 4);
    let product = |at: usize| {
        let terms = |i| x[at / outputs * inputs + i] * w[at % outputs * inputs + i];
        f64::from(bias[at % outputs]) + sum(inputs, terms)
    };

    let mut y = vec![f32::NAN; rows * outputs];
    let by_columns = transposed(cpu, &w, outputs);
    dense.forward(cpu, &x, &by_columns, Start::Row(&bias), &mut y);
    assert_near(&y, product);
    y.fill(f32::NAN);
    dense.forward_by_rows(cpu, &x, &w, Start::Row(&bias), &mut y);
    assert_near(&y, product);

    let mut outer = vec![f32::NAN; inputs * outputs];
    dense.outer(cpu, &x, &dy, &mut outer);
    assert_near(&outer, |at| {
        sum(rows, |row| {
            x[row * inputs + at / outputs] * dy[row * outputs + at % outputs]
        })
    });

    let mut d_bias = vec![1.0; outputs];
    cpu.add_rows(&dy, &mut d_bias);
    assert_near(&d_bias, |at| 1.0 + sum(rows, |row| dy[row * outputs + at]));
}

#[test]
fn dense_layers_of_every_odd_size() {
    for cpu in Cpu::all() {
        for rows in [1, 2, 3, 7, 13, 49] {
            for inputs in SIZES {
                for outputs in SIZES {
                    check_dense(
                        &cpu,
                        Dense {
                            rows,
                            inputs,
                            outputs,
                        },
                    );
                }
            }
        }
    }
}

#[test]
fn weights_that_threads_share_or_that_outgrow_the_cache() {
    for cpu in Cpu::all() {
        let cpu = cpu.with_threads(3).unwrap();
        for (rows, outputs) in [(1, 483), (5, 483), (19, 483), (19, 150)] {
            check_dense(
                &cpu,
                Dense {
                    rows,
                    inputs: 1101,
                    outputs,
                },
            );
        }
    }
}

#[test]
fn threads_give_the_same_bits() {
    let (x, w) = (numbers(301 * 700, 1), numbers(700 * 950, 2));
    let [one, three] = [1, 3].map(|threads| {
        let cpu = Cpu::new().with_threads(threads).unwrap();
        let (mut y, mut row, mut moved) = (vec![0.0; 301 * 950], vec![0.0; 950], x.clone());
        cpu.multiply(Left::new(&x, 301, 700), &w, 950, Start::Zero, &mut y);
        cpu.multiply(Left::new(&x, 1, 700), &w, 950, Start::Row(&x), &mut row);
        Activation::Tanh.forward(&cpu, &mut y);
        Activation::Tanh.backward(&cpu, &x, &mut moved);

        let (mut turned, mut permuted) = (x.clone(), x.clone());
        cpu.transpose(&x, 301, 700, &mut turned);
        let strided = Strided {
            values: &x,
            strides: [700, 1, 175, 0, 0, 0, 0, 0],
        };
        cpu.copy_strided(&[301, 175, 4], strided, &mut permuted);
        Binary::Add.apply(&cpu, &[301, 175, 4], [None, Some(strided)], &mut moved);

        let (mut mean, mut square) = (x.clone(), vec![1.0; x.len()]);
        let adam = Adam {
            rate: 0.1,
            betas: [0.9, 0.99],
            eps: 1e-8,
            step: 1.0,
        };
        let decay = Decay {
            clip: 1.0,
            coupled: 0.1,
            shrink: 1.0,
        };
        adam.apply(
            &cpu,
            decay,
            &mut moved,
            &turned,
            [&mut mean, &mut square, &mut []],
        );
        cpu.average(&x, 0.1, &mut moved);
        ([y, row, turned, permuted, moved, mean], cpu.dot(&w, &w))
    });
    assert!(one.0 == three.0 && (one.1 / three.1 - 1.0).abs() < 1e-6);
}

#[test]
fn a_matmul_without_terms_is_its_start() {
    let mut y = [f32::NAN; 4];
    Cpu::new().multiply(
        Left::new(&[], 2, 0),
        &[],
        2,
        Start::Row(&[1.0, 2.0]),
        &mut y,
    );
    assert_eq!(y, [1.0, 2.0, 1.0, 2.0]);
}

#[test]
fn convolutions_over_several_blocks() {
    for cpu in Cpu::all() {
        for (kernel, stride, dilation) in [(8, 4, 1), (4, 2, 1), (3, 1, 1), (1, 1, 1), (3, 2, 2)] {
            let window = Window {
                kernel: [kernel; 2],
                stride: [stride; 2],
                dilation: [dilation; 2],
            };
            for (image, filters) in [([33, 37, 3], 5), ([11, 9, 37], 35), ([9, 12, 1], 131)] {
                check_convolution(
                    &cpu,
                    Convolution {
                        image,
                        filters,
                        window,
                    },
                );
            }
        }
    }
}

fn check_convolution(cpu: &Cpu, layer: Convolution) {
    const IMAGES: usize = 4;
    let Convolution {
        image: [height, width, channels],
        filters,
        window,
    } = layer;
    let [rows, columns] = window.positions([height, width]).unwrap();
    let patch = channels * window.kernel[0] * window.kernel[1];
    let x = numbers(IMAGES * height * width * channels, 1);
    let w = numbers(patch * filters, 2);
    let dy = numbers(IMAGES * rows * columns * filters, 4);

    let mut wanted = [dy.len(), x.len(), w.len()].map(|len| vec![0.0; len]);
    for (output, &derivative) in dy.iter().enumerate() {
        let position = output / filters;
        let image = position / (rows * columns);
        let top = position / columns % rows * window.stride[0];
        let left = position % columns * window.stride[1];
        for term in 0..patch {
            let row = top + term / channels / window.kernel[1] * window.dilation[0];
            let column = left + term / channels % window.kernel[1] * window.dilation[1];
            let input = ((image * height + row) * width + column) * channels + term % channels;
            let weight = term * filters + output % filters;
            wanted[0][output] += f64::from(x[input] * w[weight]);
            wanted[1][input] += f64::from(derivative * w[weight]);
            wanted[2][weight] += f64::from(derivative * x[input]);
        }
    }

    let [mut y, mut dx, mut d_weight] = wanted.each_ref().map(|all| vec![f32::NAN; all.len()]);
    layer.forward(cpu, &x, &w, Start::Zero, &mut y);
    layer.input_gradient(cpu, &dy, &transposed(cpu, &w, patch), &mut dx);
    layer.weight_gradient(cpu, &x, &dy, &mut d_weight);
    for (got, wanted) in [y, dx, d_weight].iter().zip(wanted) {
        assert_near(got, |at| wanted[at]);
    }
}

#[test]
fn vectorised_activations_are_within_four_units_in_the_last_place() {
    let magnitudes = (0..20_001).map(|step| 1e-6 * 1.00089_f32.powi(step));
    let x: Vec<f32> = magnitudes.flat_map(|x| [x, -x]).collect();
    let exact: [_; 3] = [
        (Activation::Tanh, f64::tanh as fn(f64) -> f64),
        (Activation::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        (
            Activation::ELU(1.0),
            |x| if x > 0.0 { x } else { x.exp_m1() },
        ),
    ];
    for cpu in Cpu::all() {
        for (activation, function) in exact {
            let mut y = x.clone();
            activation.forward(&cpu, &mut y);
            for (&x, &y) in x.iter().zip(&y) {
                let wanted = function(x.into()) as f32;
                assert!(
                    y.to_bits().abs_diff(wanted.to_bits()) <= 4,
                    "{activation:?}({x}) is {y}, not {wanted}"
                );
            }
        }
    }
}

#[test]
fn nan_stays_nan() {
    for cpu in Cpu::all() {
        for activation in [
            Activation::ReLU,
            Activation::LeakyReLU(0.1),
            Activation::ELU(1.0),
            Activation::Hardtanh(0.0, 1.0),
            Activation::Tanh,
            Activation::Sigmoid,
            Activation::GELU,
            Activation::GELUTanh,
            Activation::SiLU,
            Activation::Softplus,
        ] {
            let mut values = [f32::NAN; 19];
            activation.forward(&cpu, &mut values);
            assert!(values.iter().all(|value| value.is_nan()), "{activation:?}");
        }
    }
}

#[test]
fn quantile_losses() {
    for cpu in Cpu::all() {
        for count in SIZES {
            let quantiles: Vec<_> = numbers(count, 1).iter().map(|x| 2.0 * x).collect();
            let targets = numbers(7, 2);
            let error = |pair: usize| targets[pair % 7] - quantiles[pair / 7];
            let weight = |pair: usize| {
                (((pair / 7) as f32 + 0.5) / count as f32 - f32::from(error(pair) < 0.0)).abs()
            };
            let huber = |error: f32| {
                if error.abs() > 1.0 {
                    error.abs() - 0.5
                } else {
                    0.5 * error * error
                }
            };
            let mut grads = vec![f32::NAN; count];
            let loss = cpu.quantile_loss(&quantiles, &targets, 0.5, &mut grads);
            assert_near(&[loss], |_| {
                sum(7 * count, |pair| weight(pair) * huber(error(pair)))
            });
            assert_near(&grads, |at| {
                -0.5 * sum(7, |target| {
                    weight(7 * at + target) * error(7 * at + target).clamp(-1.0, 1.0)
                })
            });
        }
    }
}

#[test]
fn dots_and_averages() {
    for cpu in Cpu::all() {
        for len in SIZES.into_iter().chain([5000]) {
            let a = numbers(len, 1);
            let b = numbers(len, 2);
            assert_near(&[cpu.dot(&a, &b) as f32], |_| sum(len, |at| a[at] * b[at]));
            let mut average = b.clone();
            cpu.average(&a, 0.25, &mut average);
            assert_near(&average, |at| f64::from(0.25 * a[at] + 0.75 * b[at]));
        }
    }
}
