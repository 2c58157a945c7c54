//! The numeric arrays of numpy's `.npz`. An array of objects is a pickle, and is never read.

use std::io::Read;
use std::path::Path;

use crate::error::{Error, Result, Within};
use crate::limits::{Budget, EXPANSION};
use crate::model::{DType, Tensor, Value};
use crate::text::{literal, shortened};

/// The array `name` in the file at `path`.
pub fn array(path: &Path, name: &str) -> Result<Tensor> {
    let cut = |error: zip::result::ZipError| {
        Error::damaged(format!(
            "this is no whole .npz file ({error}); it may be cut off"
        ))
    };
    let mut archive = zip::ZipArchive::new(std::fs::File::open(path)?).map_err(cut)?;
    let member = archive
        .by_name(&format!("{name}.npy"))
        .map_err(|_| Error::damaged(format!("it has no array `{name}`")))?;
    let mut bytes = Vec::new();
    member
        .take(EXPANSION.most + 1)
        .read_to_end(&mut bytes)
        .within(name)?;
    EXPANSION.check(bytes.len())?;
    parse(&bytes).within(name)
}

fn parse(bytes: &[u8]) -> Result<Tensor> {
    let damaged = || Error::damaged("this is no array of numpy's");
    let (len, rest) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u16::from_le_bytes([*a, *b]).into(), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => return Err(damaged()),
    };
    let (header, data) = rest.split_at_checked(len as usize).ok_or_else(damaged)?;
    let header = literal::parse(String::from_utf8_lossy(header).trim(), &Budget::small())?;
    let sizes = header
        .get("shape")
        .and_then(Value::as_items)
        .ok_or_else(damaged)?;
    let shape: Vec<_> = sizes
        .iter()
        .map(Value::as_usize)
        .collect::<Option<_>>()
        .ok_or_else(damaged)?;
    let dtype = match header
        .get("descr")
        .and_then(Value::as_str)
        .unwrap_or_default()
    {
        _ if header.get("fortran_order") != Some(&Value::Bool(false)) => {
            return Err(Error::unsupported(
                "it is in Fortran's order, which SB3 never writes",
            ));
        }
        "<f8" => DType::F64,
        "<f4" => DType::F32,
        "<i8" => DType::I64,
        "<i4" => DType::I32,
        "|O" => {
            return Err(Error::unsupported(
                "it holds pickled objects, which are not read",
            ));
        }
        other => {
            return Err(Error::unsupported(format!(
                "it holds `{}`, and SB3 writes numbers",
                shortened(other, 20)
            )));
        }
    };
    Tensor::from_bytes(dtype, &shape, data.to_vec())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(descr: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1,), }}  \n");
        [
            b"\x93NUMPY\x01\x00",
            &(header.len() as u16).to_le_bytes()[..],
            header.as_bytes(),
            data,
        ]
        .concat()
    }

    #[test]
    fn numbers_are_read_and_objects_are_not() {
        let whole = npy("<f8", &2.5f64.to_le_bytes());
        assert_eq!(parse(&whole).unwrap().to_f64().unwrap(), [2.5]);
        assert!((0..whole.len()).all(|len| parse(&whole[..len]).is_err()));
        assert!(
            parse(&npy("|O", b"cos\nsystem\n."))
                .unwrap_err()
                .to_string()
                .contains("pickled")
        );
    }
}
