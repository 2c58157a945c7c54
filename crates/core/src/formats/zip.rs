//! One level of zip: strict reading, and writing that depends on nothing but the content.

use std::io::{self, Read, Seek, Write};

use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, System, ZipArchive, ZipWriter};

use super::zip_directory;
use super::zip_directory::Directory;
use crate::error::{Error, ErrorKind, Result, Within};
use crate::fs::blob::{Blob, IN_MEMORY, Reader};
use crate::limits::{Budget, ENTRIES};
use crate::text::shortened;

type Archive = ZipArchive<io::BufReader<Reader>>;

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        if let zip::result::ZipError::Io(error) = error {
            error.into()
        } else {
            Self::damaged(error.to_string())
        }
    }
}

/// A file's own faults surface as I/O errors in the zip crate. Real ones come wrapped in our type.
fn as_damage(error: impl Into<zip::result::ZipError>) -> Error {
    match error.into() {
        zip::result::ZipError::Io(error) => error
            .downcast()
            .unwrap_or_else(|error| Error::damaged(error.to_string())),
        other => Error::damaged(other.to_string()),
    }
}

fn open(blob: &Blob) -> Result<Archive> {
    // Where the directory is gone, the crate finds that of a `.pth` member, which is a zip too.
    let archive = ZipArchive::new(blob.reader())
        .map_err(as_damage)
        .and_then(require_whole);
    let archive = archive.within(
        "the zip is cut off or damaged, as after an interrupted download or save; get it again",
    )?;
    ENTRIES.check(archive.len())?;
    Ok(archive)
}

fn require_whole(archive: Archive) -> Result<Archive> {
    if archive.offset() == 0 {
        Ok(archive)
    } else {
        Err(Error::damaged("its directory is missing"))
    }
}

/// Whether two readers would find the same members.
fn check_directory(archive: &Archive, blob: &Blob) -> Result<()> {
    let ours = Directory {
        start: archive.central_directory_start(),
        entries: archive.len(),
    };
    if zip_directory::as_python_finds_it(blob)? == ours {
        Ok(())
    } else {
        Err(Error::damaged("Python would find other members in it"))
    }
}

/// The names in a zip that has other bytes in front of it, which Python passes over.
pub(crate) fn names_behind_prefix(blob: &Blob) -> Vec<String> {
    // Python looks only near the end, where the crate would search all of a large file.
    if zip_directory::as_python_finds_it(blob).is_err_and(|error| error.kind() != ErrorKind::Limit)
    {
        return Vec::new();
    }
    let Ok(archive) = ZipArchive::new(blob.reader()) else {
        return Vec::new();
    };
    archive
        .file_names()
        .filter_map(|name| Some(name.ok()?.into_owned()))
        .collect()
}

/// The first `most` bytes of one member.
pub(crate) fn member_head(blob: &Blob, name: &str, most: u64) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    open(blob)?
        .by_name(name)
        .map_err(as_damage)?
        .take(most)
        .read_to_end(&mut head)
        .map_err(as_damage)?;
    Ok(head)
}

/// Which checksums of stored members are verified.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Checksums {
    All,
    /// torch can be told to write 0 in place of each.
    UnlessZero,
    /// For a file whose tensors are never read.
    Ignored,
}

/// The names in a zip's directory, without reading any member.
pub(crate) fn names(blob: &Blob) -> Result<Vec<String>> {
    let archive = open(blob)?;
    check_directory(&archive, blob).within("the zip contradicts itself")?;
    archive
        .file_names()
        .map(|name| Ok(name.map_err(as_damage)?.into_owned()))
        .collect()
}

enum Content {
    Stored(Blob),
    Compressed { index: usize, size: u64 },
}

/// Every file of a zip, with its checksum verified. Whatever two zip readers could see differently
/// is refused.
pub(crate) fn unzip(
    blob: &Blob,
    checksums: Checksums,
    budget: &Budget,
) -> Result<Vec<(String, Blob)>> {
    let mut archive = open(blob)?;
    archive
        .validate_header_consistency()
        .map_err(as_damage)
        .within("the zip contradicts itself")?;
    check_directory(&archive, blob).within("the zip contradicts itself")?;
    let mut contents = Vec::new();
    let mut inflated_size = 0;
    for index in 0..archive.len() {
        budget.values.charge(1)?;
        let file = archive.by_index_raw(index).map_err(as_damage)?;
        let name = file.name().map_err(as_damage)?.into_owned();
        let content = if file.encrypted() {
            Err(Error::damaged(
                "is encrypted; unpack it with its password first",
            ))
        } else if file.is_dir() && file.size() == 0 {
            continue;
        } else if file.compression() == CompressionMethod::Stored {
            let bytes = file
                .data_start()
                .and_then(|start| blob.slice(start, file.size()))
                .filter(|_| file.size() == file.compressed_size());
            let is_skipped = checksums == Checksums::Ignored
                || checksums == Checksums::UnlessZero && file.crc32() == 0;
            match bytes {
                None => Err(Error::damaged("lies outside the zip")),
                Some(bytes) if is_skipped => Ok(Content::Stored(bytes)),
                Some(bytes) => verified(bytes, file.crc32()).map(Content::Stored),
            }
        } else {
            budget.inflated.charge(file.size()).map(|()| {
                inflated_size += file.size();
                Content::Compressed {
                    index,
                    size: file.size(),
                }
            })
        };
        contents.push((content.within(shortened(&name, 200))?, name));
    }
    let inflated = inflate(&mut archive, &contents, inflated_size, budget)?;
    let mut offset = 0;
    let resolve = |(content, name)| match content {
        Content::Stored(bytes) => Some((name, bytes)),
        Content::Compressed { size, .. } => {
            offset += size;
            Some((name, inflated.slice(offset - size, size)?))
        }
    };
    contents
        .into_iter()
        .map(resolve)
        .collect::<Option<_>>()
        .ok_or_else(wrong_size)
}

fn wrong_size() -> Error {
    Error::damaged("does not have the size that the zip states")
}

fn verified(bytes: Blob, expected: u32) -> Result<Blob> {
    let mut checksum = crc32fast::Hasher::new();
    bytes.for_each_chunk(|chunk| {
        checksum.update(chunk);
        Ok(())
    })?;
    if checksum.finalize() == expected {
        Ok(bytes)
    } else {
        Err(Error::damaged(
            "fails its checksum, so the file is damaged; get it again",
        ))
    }
}

/// All compressed members end to end: in memory while the file's total is small, and else in a
/// nameless file.
fn inflate(
    archive: &mut Archive,
    contents: &[(Content, String)],
    total: u64,
    budget: &Budget,
) -> Result<Blob> {
    let mut copy_all = |out: &mut dyn Write| {
        contents
            .iter()
            .try_for_each(|(content, name)| match *content {
                Content::Compressed { index, size } => {
                    inflate_one(archive, index, size, out).within(shortened(name, 200))
                }
                Content::Stored(_) => Ok(()),
            })
    };
    if total == 0 || budget.inflated.used() <= 2 * IN_MEMORY {
        let mut bytes = Vec::new();
        copy_all(&mut bytes)?;
        return Ok(bytes.into());
    }
    let mut file = tempfile::tempfile().within("a temporary file for the unpacked members")?;
    copy_all(&mut file)?;
    Blob::on_disk(file)
}

fn inflate_one(archive: &mut Archive, index: usize, size: u64, out: &mut dyn Write) -> Result<()> {
    // The extra byte shows a member that is longer than it says, and makes the reader reach its
    // checksum.
    let mut member = archive.by_index(index).map_err(as_damage)?.take(size + 1);
    let mut buffer = vec![0; size.clamp(1, 256 << 10) as usize];
    loop {
        match member.read(&mut buffer).map_err(as_damage)? {
            0 if member.limit() == 1 => return Ok(()),
            0 => return Err(wrong_size()),
            count => out.write_all(&buffer[..count])?,
        }
    }
}

/// Writes stored members with a fixed date.
pub(crate) struct Packer<W: Write + Seek>(ZipWriter<W>, CompressionMethod);

impl<W: Write> Packer<StreamWriter<W>> {
    /// For a zip inside another, which cannot seek back to its headers.
    pub fn streaming(out: W) -> Self {
        Self(ZipWriter::new_stream(out), CompressionMethod::Stored)
    }
}

impl<W: Write + Seek> Packer<W> {
    pub fn new(out: W) -> Self {
        Self(ZipWriter::new(out), CompressionMethod::Stored)
    }

    /// Weights shrink little, so this is only for where size matters more than time.
    pub fn deflating(out: W) -> Self {
        Self(ZipWriter::new(out), CompressionMethod::Deflated)
    }

    /// `size` is an estimate, which decides whether the member needs ZIP64.
    pub fn add(
        &mut self,
        name: &str,
        size: u64,
        content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        let options = SimpleFileOptions::default()
            .compression_method(self.1)
            .last_modified_time(DateTime::DEFAULT);
        self.0.start_file(
            name,
            options
                .system(System::Unix)
                .unix_permissions(0o644)
                .large_file(size >= 1 << 31),
        )?;
        content(&mut self.0)
    }

    pub fn add_bytes(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.add(name, bytes.len() as u64, |out| Ok(out.write_all(bytes)?))
    }

    pub fn finish(self) -> Result<()> {
        Ok(self.0.finish()?.flush()?)
    }
}
