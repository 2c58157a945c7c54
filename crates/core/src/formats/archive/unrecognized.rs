//! What to tell someone whose file is no checkpoint.

use crate::error::Error;
use crate::formats::magic::{is_legacy_torch, is_pickle, is_zip, wrong_download};

fn bare_pth() -> Error {
    Error::foreign(
        "this is a bare torch .pth file, which holds weights alone; pass the .zip that SB3's \
         model.save() wrote",
    )
}

/// Why a file that is neither a zip nor a pickle of SB3's is of no use, and what to do.
pub(crate) fn what_else(head: &[u8]) -> Error {
    if head.is_empty() {
        Error::damaged(
            "the file is empty. SB3 leaves that behind when save() fails on an attribute that \
             cannot be pickled; nothing can be recovered, so save again with model.save(path, \
             exclude=[\"that_attribute\"])",
        )
    } else if let Some(error) = wrong_download(head) {
        error
    } else if is_legacy_torch(head) || is_zip(head) {
        bare_pth()
    } else if b"PK\x03\x04".starts_with(head) {
        Error::damaged("the zip is cut off, as after an interrupted download or save; get it again")
    } else if head.starts_with(b"\x1f\x8b") || head.get(257..262) == Some(b"ustar") {
        Error::foreign("this is a gzip or tar archive; unpack it and pass the .zip inside")
    } else if is_pickle(head) {
        Error::foreign(
            "this is a pickle, but neither VecNormalize statistics nor a replay buffer of SB3's",
        )
    } else {
        Error::foreign("this is not a zip, so it is not a Stable-Baselines3 checkpoint")
    }
}
