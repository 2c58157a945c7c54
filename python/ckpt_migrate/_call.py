"""What one call needs around the library: paths for its files, and its errors in our words."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
from types import TracebackType
from typing import IO, Any, Union

from . import _native
from ._errors import Error, Finding, RefusedError, SpaceError, refusal, warn

StrPath = Union[str, "os.PathLike[str]"]
#: A path, the bytes of a file, or a file that is open for reading bytes.
Source = Union[StrPath, bytes, bytearray, memoryview, IO[bytes]]
#: A path, or a file that is open for writing bytes.
Target = Union[StrPath, IO[bytes]]


def is_path(file: object) -> bool:
    # Python lets bytes be a path. A zip or a pickle has a NUL, and any other file a line's end.
    if isinstance(file, bytes):
        return bool(file) and b"\0" not in file and b"\n" not in file
    return isinstance(file, (str, os.PathLike))


class Call:
    """A context that lends temporary files to bytes and file objects, and hides their names."""

    def __init__(self) -> None:
        self.stack = contextlib.ExitStack()
        self.names: dict[str, str] = {}
        self.sources: list[object] = []
        self.targets: list[tuple[str, IO[bytes]]] = []
        #: The first file that is read, as the caller knows it.
        self.subject = ""

    def __enter__(self) -> Call:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        with self.stack:
            # A run that fails has saved too.
            for path, target in self.targets:
                if os.path.exists(path):
                    if is_seekable(target):
                        target.seek(0)
                        target.truncate()
                    with open(path, "rb") as written:
                        shutil.copyfileobj(written, target)
        if isinstance(error, _native.Failure):
            raise self.error(*error.args) from error.__cause__

    def temporary(self, name: str, shown: str) -> str:
        """A path in a new folder, where nothing lies beside it."""
        folder = tempfile.mkdtemp()
        # Windows may not let go of a large input at once.
        self.stack.callback(shutil.rmtree, folder, ignore_errors=True)
        path = os.path.join(folder, name)
        self.names[path] = shown
        return path

    def source(self, file: Source, name: str = "model.zip") -> str:
        if is_path(file):
            path = os.fsdecode(file)  # type: ignore[arg-type]
        else:
            path = self.temporary(name, label(file))
            self.sources.append(file)
            with open(path, "wb") as copy:
                write_all(file, copy)
        self.subject = self.subject or self.shown(path)
        return path

    def target(self, file: Target, force: bool, name: str = "model.zip") -> str:
        if is_path(file):
            return os.fsdecode(file)  # type: ignore[arg-type]
        check_binary(file, "write")
        stream: IO[bytes] = file  # type: ignore[assignment]
        if not getattr(stream, "writable", lambda: True)():
            raise Error(f"{label(file)} is not open for writing")
        if any(stream is source for source in self.sources):
            raise Error(f"{label(file)} is the input itself, which is never replaced")
        if not force and is_seekable(stream) and stream.seek(0, os.SEEK_END):
            raise Error(f"{label(file)} is not empty; pass force=True to replace its content")
        path = self.temporary(name, label(file))
        self.targets.append((path, stream))
        return path

    def shown(self, text: str) -> str:
        for path, name in self.names.items():
            text = text.replace(path, name)
        return text

    def warn(self, message: str) -> None:
        warn(f"{self.subject}: {self.shown(message)}")

    def findings(self, path: str, found: list[dict[str, Any]]) -> list[Finding]:
        """Those that the library has given for the file at `path`."""
        for fields in found:
            fields.update(message=self.shown(fields["message"]), remedy=dict(fields["remedy"]))
        return [Finding(self.shown(path), **fields) for fields in found]

    def error(self, kind: str, message: str, found: list[dict[str, Any]]) -> Error:
        findings = self.findings(self.subject, found)
        if kind == "refused" and findings:
            return refusal(findings)
        error = {"refused": RefusedError, "spaces": SpaceError}.get(kind, Error)
        return error(self.shown(message), findings)


def label(file: object) -> str:
    name = getattr(file, "name", None)
    return name if isinstance(name, str) else f"<{type(file).__name__}>"


def is_seekable(file: IO[bytes]) -> bool:
    # A compressed stream says that it is, and can only go forward.
    return (
        isinstance(
            getattr(file, "file", file),
            (io.BytesIO, io.BufferedWriter, io.BufferedRandom, io.FileIO),
        )
        and file.seekable()
    )


def zipped(file: Target) -> Target:
    """As SB3 does, this adds ".zip" to a name without a suffix."""
    if is_path(file) and not os.path.splitext(name := os.fsdecode(file))[1]:  # type: ignore[arg-type]
        return name + ".zip"
    return file


def check_binary(file: object, method: str) -> None:
    if not hasattr(file, method):
        raise TypeError(f"expected a path or a binary file, not {type(file).__name__}")
    if getattr(file, "encoding", None) or type(file).__name__ == "StringIO":
        raise TypeError(f"{label(file)} is open for text; open it with 'rb' or 'wb'")


def write_all(file: Source, copy: IO[bytes]) -> None:
    if isinstance(file, (bytes, bytearray, memoryview)):
        copy.write(file)
        return
    check_binary(file, "read")
    stream: IO[bytes] = file  # type: ignore[assignment]
    # As SB3 does, this takes a buffer that has just been written and not rewound.
    with contextlib.suppress(AttributeError, OSError):
        stream.seek(0)
    shutil.copyfileobj(stream, copy)
