//! The activations of `torch.nn` that have no weights.

macro_rules! activations {
    ($($class:ident)*) => {
        /// Each has torch's default settings, and the name of its class.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(clippy::upper_case_acronyms, reason = "these are torch's names")]
        pub(crate) enum Activation {
            $($class),*
        }

        impl Activation {
            pub fn name(self) -> &'static str {
                match self { $(Self::$class => stringify!($class)),* }
            }

            pub fn named(name: &str) -> Option<Self> {
                [$(Self::$class),*].into_iter().find(|activation| activation.name() == name)
            }
        }
    };
}

activations! {
    CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid LogSoftmax
    Mish RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmin Softplus Softshrink Softsign Tanh Tanhshrink
}
