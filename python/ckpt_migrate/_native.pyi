from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, final

from typing_extensions import Self, TypeAlias

__all__ = [
    "VERSION",
    "Actor",
    "Failure",
    "Reading",
    "Run",
    "command",
    "evaluate",
    "export",
    "formula",
    "inspect",
    "lint",
    "migrate",
    "native_ids",
]

VERSION: str

# From the saved number of environments to a native id with a count, or to the method `answer` of a
# `_bridge.Server`.
_Start: TypeAlias = Callable[[int], tuple[str, int] | Callable[[bytes], bytes]]

class _Part(TypedDict):
    key: str | None
    shape: list[int]
    is_image: bool

class _File(TypedDict):
    path: str
    findings: list[dict[str, Any]]
    failure: str | None
    is_refused: bool
    written: list[str]

class Failure(Exception): ...

@final
class Reading:
    def __new__(
        cls,
        allow: Sequence[str],
        drop: Sequence[str],
        set: Sequence[tuple[str, str]],
        vecnormalize: str | None,
        without_statistics: bool,
        max_size: str | None,
        imported: bytes | None,
    ) -> Self: ...

@final
class Actor:
    def __new__(cls, path: str, reading: Reading) -> Self: ...
    @property
    def algorithm(self) -> str: ...
    @property
    def parts(self) -> list[_Part]: ...
    @property
    def action_shape(self) -> list[int]: ...
    @property
    def chooses(self) -> bool: ...
    @property
    def wide_bounds(self) -> tuple[list[float], list[float]] | None: ...
    @property
    def lstm_sizes(self) -> list[int]: ...
    @property
    def normalizes(self) -> bool: ...
    @property
    def warnings(self) -> list[str]: ...
    def archive(self) -> bytes: ...
    def act(
        self,
        observations: bytes,
        are_doubles: bool,
        state: bytes,
        masks: bytes | None,
        seed: int | None,
    ) -> bytearray: ...
    def estimate(
        self,
        name: str,
        observations: bytes,
        are_doubles: bool,
        state: bytes,
        masks: bytes | None,
        actions: list[list[float]] | None,
    ) -> bytearray: ...

@final
class Run:
    def __new__(
        cls, old: str, new: str, reading: Reading, settings: Mapping[str, object], start: _Start
    ) -> Self: ...
    @property
    def num_timesteps(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def last_step(self) -> float: ...
    @property
    def steps_per_second(self) -> float: ...
    def update(self) -> list[tuple[str, float]]: ...
    def save(self) -> None: ...
    def take_notices(self) -> list[tuple[str, bool]]: ...

def command(name: str, arguments: Sequence[str]) -> int: ...
def migrate(
    old: str, new: str, reading: Reading, settings: Mapping[str, object]
) -> list[_File]: ...
def lint(
    paths: Sequence[str],
    allow: Sequence[str],
    ignore: Sequence[str],
    sb3: str | None,
    max_size: str | None,
) -> list[tuple[str, list[dict[str, Any]]]]: ...
def inspect(path: str, at: Sequence[float], reading: Reading) -> dict[str, Any]: ...
def export(old: str, new: str, reading: Reading, force: bool, outputs: Sequence[str], opset: int | None, engine: str | None) -> dict[str, Any]: ...
def evaluate(
    path: str,
    reading: Reading,
    start: _Start,
    settings: Mapping[str, object],
    warn: Callable[[str], None],
) -> dict[str, Any]: ...
def checked_network(description: str) -> str: ...
def formula(pickle: bytes, numpy: str | None) -> str: ...
def native_ids() -> list[str]: ...
