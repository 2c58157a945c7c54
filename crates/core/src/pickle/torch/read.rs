//! Splits a zip or legacy `.pth` into its pickle and its storages, and rebuilds tensors from both.

use std::collections::{BTreeSet, HashMap};

use crate::error::{Error, Result};
use crate::formats::magic::{is_pickle, is_zip, wrong_download};
use crate::formats::zip::{Checksums, unzip};
use crate::fs::blob::Blob;
use crate::limits::Budget;
use crate::model::{DType, Tensor};
use crate::pickle;
use crate::pickle::names::Known;
use crate::pickle::numpy;
use crate::pickle::{Broken, Call, Cursor, Graph, Id, Node};

const LEGACY_MAGIC: i128 = 0x1950_a86a_20f9_469c_fc6c;
const LEGACY_VERSION: i128 = 1001;

/// The bytes that a pickle's persistent ids refer to.
#[derive(Default)]
pub(crate) struct Storages {
    by_key: HashMap<String, Blob>,
    is_big_endian: bool,
    /// Every location other than `cpu`.
    pub devices: BTreeSet<String>,
}

/// What a persistent id says.
struct Reference<'a> {
    dtype: DType,
    key: &'a str,
    device: &'a str,
    byte_len: u64,
}

fn malformed() -> Error {
    Error::damaged("a tensor has arguments that torch never writes")
}

fn reference(graph: &Graph, id: Id) -> Option<Reference<'_>> {
    let Node::Persistent(inner) = graph[id] else {
        return None;
    };
    let &[tag, class, key, device, count, ref view @ ..] = graph.sequence(inner)? else {
        return None;
    };
    let Known::Storage(dtype) = graph.known(class)? else {
        return None;
    };
    let byte_len = graph.size(count)?.checked_mul(dtype.size())? as u64;
    let is_plain =
        graph.str(tag) == Some("storage") && view.iter().all(|&view| graph.is_none(view));
    if is_plain {
        Some(Reference {
            dtype,
            key: graph.str(key)?,
            device: graph.str(device)?,
            byte_len,
        })
    } else {
        None
    }
}

fn references(graph: &Graph) -> Result<Vec<Reference<'_>>> {
    let ids = graph
        .iter()
        .filter(|(_, node)| matches!(node, Node::Persistent(_)));
    ids.map(|(id, _)| reference(graph, id).ok_or_else(malformed))
        .collect()
}

/// A failure comes with the graph as far as it was read, so that its names can still be reported.
pub(crate) fn read(
    blob: &Blob,
    checksums: Checksums,
    budget: &Budget,
) -> Result<Result<(Graph, Storages), Broken>> {
    let head = blob.head(512)?;
    let parsed = if is_zip(&head) {
        zipped(blob, checksums, budget)?
    } else if is_pickle(&head) {
        legacy(blob, budget)
    } else if head.is_empty() || head.get(257..262) == Some(b"ustar") {
        return Err(Error::damaged(
            "this is empty or in torch's tar format, which SB3 never writes",
        ));
    } else {
        return Err(
            wrong_download(&head).unwrap_or_else(|| Error::damaged("this is not a torch file"))
        );
    };
    Ok(
        parsed.and_then(|(graph, mut storages)| match references(&graph) {
            Ok(references) => {
                storages.devices = references
                    .iter()
                    .filter(|storage| storage.device != "cpu")
                    .map(|storage| storage.device.to_owned())
                    .collect();
                Ok((graph, storages))
            }
            Err(error) => Err(Broken {
                error,
                partial: graph,
            }),
        }),
    )
}

fn zipped(
    blob: &Blob,
    checksums: Checksums,
    budget: &Budget,
) -> Result<Result<(Graph, Storages), Broken>> {
    let mut storages = Storages::default();
    let mut pickled = None;
    let records = unzip(blob, checksums, budget)?;
    // torch takes the folder's name from the first record, and matches names without regard to
    // case.
    let folder = records
        .first()
        .and_then(|(name, _)| name.split_inclusive('/').next())
        .unwrap_or_default();
    let mut seen = std::collections::HashSet::new();
    for (name, bytes) in &records {
        let leaf = match name.strip_prefix(folder) {
            Some(leaf) if seen.insert(name.to_lowercase()) => leaf,
            _ => "",
        };
        match leaf {
            "data.pkl" => pickled = Some(bytes),
            "byteorder" => storages.is_big_endian = bytes.head(8)? == b"big",
            "version"
            | ".data/version"
            | ".data/serialization_id"
            | ".format_version"
            | ".storage_alignment" => {}
            "constants.pkl" => return Err(Error::damaged("this is TorchScript, which is code")),
            other => match other.strip_prefix("data/") {
                Some(key) => {
                    storages.by_key.insert(key.to_owned(), bytes.clone());
                }
                None => {
                    return Err(Error::damaged(format!(
                        "`{}` is no record of torch.save; TorchScript is code",
                        crate::text::shortened(name, 100)
                    )));
                }
            },
        }
    }
    Ok(pickle::parse(
        pickled.ok_or_else(|| Error::damaged("the torch file has no data.pkl"))?,
        budget,
    )
    .map(|graph| (graph, storages)))
}

/// Exactly five pickles, then the storages.
fn legacy(blob: &Blob, budget: &Budget) -> Result<(Graph, Storages), Broken> {
    let mut cursor = Cursor::new(blob);
    plain_pickle(budget, &mut cursor, &|graph| {
        graph.int(graph.root) == Some(LEGACY_MAGIC)
    })?;
    plain_pickle(budget, &mut cursor, &|graph| {
        graph.int(graph.root) == Some(LEGACY_VERSION)
    })?;
    // This one names the machine's byte order, but the storages are little-endian on all.
    plain_pickle(budget, &mut cursor, &|graph| {
        graph.dict(graph.root).is_some()
    })?;
    let graph = pickle::parse_next(&mut cursor, budget)?;
    let keys = plain_pickle(budget, &mut cursor, &|keys| {
        keys.sequence(keys.root).is_some()
    });
    let keys = match keys {
        Err(broken)
            if broken
                .partial
                .iter()
                .all(|(id, _)| broken.partial.name(id).is_none()) =>
        {
            return Err(Broken {
                partial: graph,
                ..broken
            });
        }
        other => other?,
    };
    match legacy_storages(&mut cursor, &graph, &keys) {
        Ok(by_key) => Ok((
            graph,
            Storages {
                by_key,
                ..Storages::default()
            },
        )),
        Err(error) => Err(Broken {
            error,
            partial: graph,
        }),
    }
}

fn plain_pickle(
    budget: &Budget,
    cursor: &mut Cursor,
    holds: &dyn Fn(&Graph) -> bool,
) -> Result<Graph, Broken> {
    let graph = pickle::parse_next(cursor, budget)?;
    let is_data = graph
        .iter()
        .all(|(_, node)| !matches!(node, Node::Name(_) | Node::Call(_) | Node::Persistent(_)));
    if is_data && holds(&graph) {
        Ok(graph)
    } else {
        Err(Broken {
            error: Error::damaged("this is not a stream that torch.save writes"),
            partial: graph,
        })
    }
}

fn legacy_storages(
    cursor: &mut Cursor,
    graph: &Graph,
    keys: &Graph,
) -> Result<HashMap<String, Blob>> {
    let mut expected: HashMap<_, _> = references(graph)?
        .into_iter()
        .rev()
        .map(|storage| (storage.key, storage))
        .collect();
    let mut by_key = HashMap::new();
    for &key in keys.sequence(keys.root).unwrap_or_default() {
        let storage = keys
            .str(key)
            .and_then(|key| expected.remove(key))
            .ok_or_else(|| Error::damaged("a storage belongs to no tensor"))?;
        if cursor
            .unsigned::<8>()?
            .checked_mul(storage.dtype.size() as u64)
            != Some(storage.byte_len)
        {
            return Err(Error::damaged(
                "a storage does not have the size that its tensor states",
            ));
        }
        by_key.insert(storage.key.to_owned(), cursor.blob(storage.byte_len)?);
    }
    if cursor.remaining() == 0 {
        Ok(by_key)
    } else {
        Err(Error::damaged("bytes follow the last storage"))
    }
}

impl Storages {
    fn get(&self, graph: &Graph, id: Id) -> Result<(DType, Blob)> {
        let storage = reference(graph, id).ok_or_else(malformed)?;
        let bytes = self
            .by_key
            .get(storage.key)
            .filter(|bytes| bytes.len() == storage.byte_len);
        Ok((
            storage.dtype,
            bytes
                .ok_or_else(|| {
                    Error::damaged(
                        "a storage is missing, or does not have the size that its tensor states",
                    )
                })?
                .clone(),
        ))
    }
}

/// The argument of `_load_from_bytes`: a whole legacy stream that holds one storage and nothing
/// else.
pub(crate) fn embedded_storage(
    graph: &Graph,
    call: &Call,
    budget: &Budget,
) -> Result<Result<(Graph, Storages), Broken>> {
    let (&[bytes], true) = (call.args.as_slice(), call.is_bare()) else {
        return Err(malformed());
    };
    Ok(
        read(&numpy::bytes(graph, bytes, budget)?, Checksums::All, budget)?.and_then(
            |(inner, storages)| {
                let is_stray = |(id, node): (Id, &Node)| match node {
                    Node::Name(_) => !matches!(inner.known(id), Some(Known::Storage(_))),
                    other => matches!(other, Node::Call(_)),
                };
                if reference(&inner, inner.root).is_none() || inner.iter().any(is_stray) {
                    return Err(Broken {
                        error: Error::damaged("an embedded storage holds more than a storage"),
                        partial: inner,
                    });
                }
                Ok((inner, storages))
            },
        ),
    )
}

/// Whether the tensor that the node rebuilds would take part in autograd.
pub(crate) fn requires_grad(graph: &Graph, id: Id) -> bool {
    let flag = graph.known_call(id).and_then(|(known, call)| {
        call.args.get(if known == Known::RebuildParameter {
            1
        } else {
            4
        })
    });
    flag.is_some_and(|&flag| matches!(graph[flag], Node::Bool(true)))
}

/// The tensor that the node rebuilds, or `None` if it is no tensor.
pub(crate) fn tensor(
    graph: &Graph,
    id: Id,
    storages: &Storages,
    budget: &Budget,
) -> Result<Option<Tensor>> {
    let Some((known, call)) = graph.known_call(id) else {
        return Ok(None);
    };
    match (known, call.args.as_slice()) {
        (Known::RebuildParameter, &[data, _, _]) if call.is_bare() => {
            let inner = graph
                .known_call(data)
                .filter(|(known, _)| *known != Known::RebuildParameter);
            inner
                .and_then(|_| tensor(graph, data, storages, budget).transpose())
                .unwrap_or_else(|| Err(malformed()))
                .map(Some)
        }
        (Known::FromNumpy, &[array]) if call.is_bare() => {
            match numpy::decode(graph, array, budget)? {
                Some(numpy::Numpy::Array(array)) => Ok(Some(array)),
                _ => Err(malformed()),
            }
        }
        (
            Known::RebuildTensor | Known::RebuildTypedTensor,
            &[storage, offset, shape, strides, ref rest @ ..],
        ) if call.is_bare() => {
            let (stored_as, bytes) = match graph.known_call(storage) {
                Some((Known::LoadFromBytes, call)) => {
                    let (inner, storages) = embedded_storage(graph, call, budget)??;
                    storages.get(&inner, inner.root)?
                }
                _ => storages.get(graph, storage)?,
            };
            let (dtype, metadata) = match (known, rest.get(2).and_then(|&dtype| graph.known(dtype)))
            {
                (Known::RebuildTypedTensor, Some(Known::TorchDType(dtype))) => (dtype, rest.get(3)),
                (Known::RebuildTensor, _) => (stored_as, rest.get(2)),
                _ => return Err(malformed()),
            };
            // The metadata can mark the values as negated or conjugated.
            if metadata
                .is_some_and(|&flags| !graph.is_none(flags) && graph.dict(flags) != Some(&[]))
            {
                return Err(Error::unsupported(
                    "a tensor that torch negates or conjugates on reading",
                ));
            }
            let bytes = if storages.is_big_endian {
                numpy::swapped(&bytes, dtype, budget)?
            } else {
                bytes
            };
            let (Some(offset), Some(shape), Some(strides)) =
                (graph.size(offset), graph.sizes(shape), graph.sizes(strides))
            else {
                return Err(malformed());
            };
            Tensor::strided(dtype, &shape, &strides, offset, &bytes, budget).map(Some)
        }
        (
            Known::RebuildTensor
            | Known::RebuildTypedTensor
            | Known::RebuildParameter
            | Known::FromNumpy,
            _,
        ) => Err(malformed()),
        _ => Ok(None),
    }
}
