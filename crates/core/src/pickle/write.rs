//! A small streaming pickle writer without a memo, so that equal values give equal bytes.

use std::io::Write;

use super::opcode as op;
use crate::error::Result;

pub(crate) struct Writer<'a> {
    out: &'a mut dyn Write,
}

impl<'a> Writer<'a> {
    /// Writes one whole pickle, whose value `body` pushes.
    pub fn pickle(
        out: &'a mut dyn Write,
        protocol: u8,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut writer = Self { out };
        writer.raw(&[op::PROTO, protocol])?;
        body(&mut writer)?;
        writer.raw(&[op::STOP])
    }

    fn raw(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.out.write_all(bytes)?)
    }

    pub fn none(&mut self) -> Result<()> {
        self.raw(&[op::NONE])
    }

    pub fn bool(&mut self, value: bool) -> Result<()> {
        self.raw(&[if value { op::NEWTRUE } else { op::NEWFALSE }])
    }

    pub fn int(&mut self, value: i128) -> Result<()> {
        if let Ok(small) = i32::try_from(value) {
            self.raw(&[op::BININT])?;
            return self.raw(&small.to_le_bytes());
        }
        self.raw(&[op::LONG1, 16])?;
        self.raw(&value.to_le_bytes())
    }

    pub fn float(&mut self, value: f64) -> Result<()> {
        // The portable part has only one NaN, and both parts must give the same archive again.
        let value = if value.is_nan() { f64::NAN } else { value };
        self.raw(&[op::BINFLOAT])?;
        self.raw(&value.to_be_bytes())
    }

    pub fn str(&mut self, text: &str) -> Result<()> {
        self.length(op::BINUNICODE, op::BINUNICODE8, text.len() as u64)?;
        self.raw(text.as_bytes())
    }

    /// A `bytes` object of `len` bytes, which `fill` writes. Needs protocol 4.
    pub fn bytes(
        &mut self,
        len: u64,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        self.length(op::BINBYTES, op::BINBYTES8, len)?;
        fill(self.out)
    }

    fn length(&mut self, short: u8, long: u8, len: u64) -> Result<()> {
        let (opcode, width) = if len <= u32::MAX.into() {
            (short, 4)
        } else {
            (long, 8)
        };
        self.raw(&[opcode])?;
        self.raw(&len.to_le_bytes()[..width])
    }

    /// Callers pass only names made of identifiers, so neither part can end its line early.
    pub fn name(&mut self, module: &str, name: &str) -> Result<()> {
        self.raw(&[op::GLOBAL])?;
        Ok(write!(self.out, "{module}\n{name}\n")?)
    }

    fn marked(
        &mut self,
        open: &[u8],
        body: impl FnOnce(&mut Self) -> Result<()>,
        close: &[u8],
    ) -> Result<()> {
        self.raw(open)?;
        body(self)?;
        self.raw(close)
    }

    pub fn tuple(&mut self, items: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.marked(&[op::MARK], items, &[op::TUPLE])
    }

    pub fn sizes(&mut self, sizes: &[usize]) -> Result<()> {
        self.tuple(|writer| sizes.iter().try_for_each(|&size| writer.int(size as i128)))
    }

    pub fn list(&mut self, items: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.marked(&[op::EMPTY_LIST, op::MARK], items, &[op::APPENDS])
    }

    /// Needs protocol 4.
    pub fn set(&mut self, items: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.marked(&[op::EMPTY_SET, op::MARK], items, &[op::ADDITEMS])
    }

    /// `entries` pushes keys and values in turn.
    pub fn dict(&mut self, entries: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.marked(&[op::EMPTY_DICT, op::MARK], entries, &[op::SETITEMS])
    }

    pub fn call(
        &mut self,
        module: &str,
        name: &str,
        args: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.name(module, name)?;
        self.marked(&[op::MARK], args, &[op::TUPLE, op::REDUCE])
    }

    /// An instance made without running `__init__`.
    pub fn blank_instance(&mut self, module: &str, name: &str) -> Result<()> {
        self.name(module, name)?;
        self.raw(&[op::EMPTY_TUPLE, op::NEWOBJ])
    }

    /// Gives the object just written the state that `state` pushes.
    pub fn build(&mut self, state: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.marked(&[], state, &[op::BUILD])
    }

    pub fn persistent(&mut self, id: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.marked(&[op::MARK], id, &[op::TUPLE, op::BINPERSID])
    }
}
