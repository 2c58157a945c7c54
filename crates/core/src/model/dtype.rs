//! Element types, under the names that torch, numpy and safetensors give them.

use std::fmt;

macro_rules! dtypes {
    ($($variant:ident $name:literal $size:literal $numpy:literal $storage:literal,)*) => {
        /// The element type of a [`Tensor`](crate::Tensor).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`torch.", $name, "`")] $variant),*
        }

        impl DType {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// torch's name for it, such as `float32`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// Bytes in one element.
            pub fn size(self) -> usize {
                match self { $(Self::$variant => $size),* }
            }

            fn numpy_code(self) -> &'static str {
                match self { $(Self::$variant => $numpy),* }
            }

            /// Newer types have no storage class of their own.
            pub(crate) fn storage(self) -> Option<&'static str> {
                Some(match self { $(Self::$variant => $storage),* }).filter(|name| !name.is_empty())
            }
        }
    };
}

dtypes! {
    Bool "bool" 1 "b1" "BoolStorage",
    U8 "uint8" 1 "u1" "ByteStorage",
    U16 "uint16" 2 "u2" "",
    U32 "uint32" 4 "u4" "",
    U64 "uint64" 8 "u8" "",
    I8 "int8" 1 "i1" "CharStorage",
    I16 "int16" 2 "i2" "ShortStorage",
    I32 "int32" 4 "i4" "IntStorage",
    I64 "int64" 8 "i8" "LongStorage",
    F16 "float16" 2 "f2" "HalfStorage",
    BF16 "bfloat16" 2 "" "BFloat16Storage",
    F32 "float32" 4 "f4" "FloatStorage",
    F64 "float64" 8 "f8" "DoubleStorage",
    Complex32 "complex32" 4 "" "",
    Complex64 "complex64" 8 "c8" "ComplexFloatStorage",
    Complex128 "complex128" 16 "c16" "ComplexDoubleStorage",
    F8E4M3 "float8_e4m3fn" 1 "" "",
    F8E4M3Fnuz "float8_e4m3fnuz" 1 "" "",
    F8E5M2 "float8_e5m2" 1 "" "",
    F8E5M2Fnuz "float8_e5m2fnuz" 1 "" "",
    F8E8M0 "float8_e8m0fnu" 1 "" "",
}

impl DType {
    /// The type with this [`name`](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    pub(crate) fn of_storage(class: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|dtype| dtype.storage() == Some(class))
    }

    /// From a code such as `f4`, or a name.
    pub(crate) fn of_numpy(code: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|dtype| dtype.is_numpy() && (dtype.numpy_code() == code || dtype.name() == code))
    }

    pub(crate) fn is_numpy(self) -> bool {
        !self.numpy_code().is_empty()
    }

    #[doc(hidden)]
    pub fn is_integer(self) -> bool {
        self.numpy_code().starts_with(['b', 'u', 'i'])
    }

    /// Whether a space may have this type.
    pub(crate) fn is_real_numpy(self) -> bool {
        self.is_numpy() && self.component() == self
    }

    /// The type of each half of a complex number; any other type is its own.
    pub(crate) fn component(self) -> Self {
        match self {
            Self::Complex32 => Self::F16,
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            real => real,
        }
    }

    /// One little-endian element, if this is an integer type.
    pub(crate) fn decode_integer(self, bytes: &[u8]) -> Option<i128> {
        let negative = self.numpy_code().starts_with('i') && bytes.last()? & 0x80 != 0;
        if self.is_integer() {
            Some(
                bytes
                    .iter()
                    .rev()
                    .fold(-i128::from(negative), |value, &byte| {
                        value << 8 | i128::from(byte)
                    }),
            )
        } else {
            None
        }
    }

    /// One little-endian element, if this is a real type of 16 bits or more, or an integer.
    #[doc(hidden)]
    pub fn decode(self, bytes: &[u8]) -> Option<f64> {
        Some(match self {
            Self::F32 => f32::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::F64 => f64::from_le_bytes(bytes.try_into().ok()?),
            Self::F16 => half::f16::from_le_bytes(bytes.try_into().ok()?).into(),
            Self::BF16 => half::bf16::from_le_bytes(bytes.try_into().ok()?).into(),
            _ => self.decode_integer(bytes)? as f64,
        })
    }

    /// Appends `value`, unless this integer type cannot hold it.
    pub(crate) fn encode_integer(self, value: i128, out: &mut Vec<u8>) -> Option<()> {
        if !self.is_integer() {
            return self.encode(value as f64, out);
        }
        let bytes = &value.to_le_bytes()[..self.size()];
        if self.decode_integer(bytes) != Some(value) {
            return None;
        }
        out.extend(bytes);
        Some(())
    }

    /// Appends `value`, rounded if this is a float type.
    #[doc(hidden)]
    pub fn encode(self, value: f64, out: &mut Vec<u8>) -> Option<()> {
        match self {
            Self::F32 => out.extend((value as f32).to_le_bytes()),
            Self::F64 => out.extend(value.to_le_bytes()),
            Self::F16 => out.extend(half::f16::from_f64(value).to_le_bytes()),
            Self::BF16 => out.extend(half::bf16::from_f64(value).to_le_bytes()),
            _ if self.is_integer() && value.fract() == 0.0 => {
                self.encode_integer(value as i128, out)?
            }
            _ => return None,
        }
        Some(())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
