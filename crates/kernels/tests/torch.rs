//! Each optimizer against what torch gave for the same input. `record_torch.py` wrote `torch.json`.

use std::collections::HashMap;
use std::ops::Index;

use ckpt_kernels::{Adam, Cpu, Decay, RmsProp};

/// The arrays of one optimizer.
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
