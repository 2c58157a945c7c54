//! Each kernel against what torch gave for the same input. `record_torch.py` wrote `torch.json`.

use std::collections::HashMap;
use std::ops::{Index, Range};

use ckpt_kernels::{
    Activation, Adam, Convolution, Cpu, Decay, Dense, Lstm, LstmRows, Matrix, Renorm, RenormBatch,
    RmsProp, Start,
};

/// The arrays of one layer.
struct Case {
    name: String,
    arrays: HashMap<String, Vec<f32>>,
}

impl Index<&str> for Case {
    type Output = [f32];

    fn index(&self, key: &str) -> &[f32] {
        &self.arrays[key]
    }
}

impl Case {
    fn named(name: &str) -> Self {
        let mut all: HashMap<String, _> = serde_json::from_str(include_str!("torch.json")).unwrap();
        Self {
            name: name.to_owned(),
            arrays: all.remove(name).unwrap(),
        }
    }

    fn zeros(&self, key: &str) -> Vec<f32> {
        vec![0.0; self[key].len()]
    }

    fn transposed(&self, key: &str, rows: usize) -> Vec<f32> {
        let mut out = self.zeros(key);
        Cpu::new().transpose(&self[key], rows, out.len() / rows, &mut out);
        out
    }

    #[track_caller]
    fn check(&self, key: &str, got: &[f32]) {
        assert_eq!(got.len(), self[key].len());
        for (got, wanted) in got.iter().zip(&self[key]) {
            assert!(
                (got - wanted).abs() <= 1e-5 * wanted.abs().max(1.0),
                "{} {key}: {got}, not {wanted}",
                self.name
            );
        }
    }
}

#[test]
fn activations() {
    for cpu in Cpu::all() {
        for activation in Activation::ALL {
            let case = Case::named(activation.name());
            let mut y = case["x"].to_vec();
            activation.forward(&cpu, &mut y, 7);
            case.check("y", &y);
            let x = if activation.needs_input() {
                &case["x"]
            } else {
                &y
            };
            let mut grads = case["dy"].to_vec();
            activation.backward(&cpu, [x, &y], 7, &mut grads);
            case.check("dx", &grads);
            let mut moves = case["dy"].to_vec();
            activation.jvp(&cpu, [x, &y], 7, &mut moves);
            case.check("tangent", &moves);
        }
    }
}

#[test]
fn dense() {
    let case = Case::named("Linear");
    let layer = Dense {
        rows: 3,
        inputs: 17,
        outputs: 5,
    };
    let weight = Matrix {
        values: &case["weight"],
        transposed: &case.transposed("weight", 5),
    };
    for cpu in Cpu::all() {
        let [mut y, mut dx, mut d_weight] = ["y", "x", "weight"].map(|key| case.zeros(key));
        layer.forward(&cpu, &case["x"], weight, Start::Row(&case["bias"]), &mut y);
        layer.backward(&cpu, &case["dy"], weight, &mut dx);
        layer.add_weight_gradient(&cpu, &case["x"], &case["dy"], &mut d_weight);
        case.check("y", &y);
        case.check("dx", &dx);
        case.check("d_weight", &d_weight);
    }
}

#[test]
fn convolution() {
    let case = Case::named("Conv2d");
    let layer = Convolution {
        image: [2, 6, 7],
        filters: 3,
        kernel: 3,
        stride: 2,
    };
    let weight = Matrix {
        values: &case["weight"],
        transposed: &case.transposed("weight", 3),
    };
    for cpu in Cpu::all() {
        let [mut y, mut dx, mut d_weight, mut d_bias] =
            ["y", "x", "weight", "bias"].map(|key| case.zeros(key));
        layer.forward(&cpu, &case["x"], weight, Start::Row(&case["bias"]), &mut y);
        layer.backward(&cpu, &case["dy"], weight, &mut dx);
        layer.add_gradients(&cpu, &case["x"], &case["dy"], &mut d_weight, &mut d_bias);
        case.check("y", &y);
        case.check("dx", &dx);
        case.check("d_weight", &d_weight);
        case.check("d_bias", &d_bias);
    }
}

#[test]
fn lstm() {
    const RUNS: [Range<usize>; 3] = [0..1, 1..5, 5..7];
    let case = Case::named("LSTM");
    let layer = Lstm { hidden: 5 };
    let weight = Matrix {
        values: &case["weight_hh"],
        transposed: &case.transposed("weight_hh", 20),
    };
    for cpu in Cpu::all() {
        let before = ["hidden", "cell"].map(|key| case[key].to_vec());
        let mut rows = LstmRows {
            gates: case["x"].to_vec(),
            before,
            ..LstmRows::default()
        };
        layer.forward(&cpu, weight, &RUNS, &mut rows);
        case.check("y", &rows.after[0]);
        layer.backward(&cpu, weight, &RUNS, &case["dy"], &mut rows);
        case.check("dx", &rows.gates);
    }
}

#[test]
fn batch_renormalisation() {
    for mode in ["running", "cold", "warm"] {
        let case = Case::named(&format!("BatchRenorm {mode}"));
        let layer = Renorm {
            scale: &case["scale"],
            bias: &case["bias"],
            running_mean: &case["ra_mean"],
            running_var: &case["ra_var"],
            epsilon: 0.001,
        };
        for cpu in Cpu::all() {
            let mut batch = RenormBatch::default();
            if mode == "running" {
                layer.use_running(&mut batch);
            } else {
                layer.measure(&cpu, &case["x"], mode == "warm", &mut batch);
            }
            let [mut y, mut dx, mut d_scale, mut d_bias] =
                ["y", "x", "scale", "bias"].map(|key| case.zeros(key));
            layer.forward(&cpu, &batch, &case["x"], &mut y);
            layer.backward(
                &cpu,
                &batch,
                &case["x"],
                &case["dy"],
                &mut dx,
                [&mut d_scale, &mut d_bias],
            );
            case.check("y", &y);
            case.check("dx", &dx);
            case.check("d_scale", &d_scale);
            case.check("d_bias", &d_bias);
        }
    }
}

#[test]
fn optimizers() {
    let plain = Decay {
        clip: 1.0,
        coupled: 0.0,
        shrink: 1.0,
    };
    let coupled = Decay {
        coupled: 0.3,
        ..plain
    };
    let rms = RmsProp {
        rate: 0.1,
        alpha: 0.99,
        eps: 0.01,
        is_eps_inside: false,
        momentum: 0.0,
    };
    let cases = [
        ("Adam", coupled, None, [true, true, false]),
        (
            "AdamW amsgrad",
            Decay {
                shrink: 0.97,
                ..plain
            },
            None,
            [true; 3],
        ),
        ("RMSprop", coupled, Some(rms), [false, true, false]),
        (
            "RMSprop centered",
            plain,
            Some(RmsProp {
                momentum: 0.5,
                ..rms
            }),
            [true; 3],
        ),
        (
            "RMSpropTFLike",
            plain,
            Some(RmsProp {
                is_eps_inside: true,
                ..rms
            }),
            [false, true, false],
        ),
    ];
    for (name, decay, rms, has_moment) in cases {
        let case = Case::named(name);
        for cpu in Cpu::all() {
            let mut weights = case["before"].to_vec();
            let mut moments = has_moment.map(|has| vec![0.0; usize::from(has) * weights.len()]);
            moments[1].fill(f32::from(name == "RMSpropTFLike"));
            for (index, gradient) in case["gradients"].chunks(weights.len()).enumerate() {
                let moments = moments.each_mut().map(Vec::as_mut_slice);
                let adam = Adam {
                    rate: 0.1,
                    betas: [0.9, 0.5],
                    eps: 0.01,
                    step: index as f64 + 1.0,
                };
                match rms {
                    Some(rms) => rms.apply(&cpu, decay, &mut weights, gradient, moments),
                    None => adam.apply(&cpu, decay, &mut weights, gradient, moments),
                }
            }
            case.check("after", &weights);
        }
    }
}
