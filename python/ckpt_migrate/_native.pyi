from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, final

from typing_extensions import Self

from ._environments import Environments

__all__ = [
    "VERSION",
    "Actor",
    "Failure",
    "Live",
    "Reading",
    "Run",
    "check_output",
    "checked_network",
    "command",
    "episodes_page",
    "evaluate",
    "export",
    "formula",
    "inspect",
    "lint",
    "migrate",
    "page",
    "place",
]

VERSION: str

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
    def on_environment(
        self, frame_stack: int | None, time_limit: int | None, record: str | None
    ) -> Reading: ...

@final
class Actor:
    def __new__(cls, path: str, reading: Reading) -> Self: ...
    @property
    def algorithm(self) -> str: ...
    @property
    def parts(self) -> list[_Part]: ...
    @property
    def frame_parts(self) -> list[_Part]: ...
    @property
    def frame_obstacle(self) -> str | None: ...
    @property
    def history_len(self) -> int: ...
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
        state: tuple[bytes, bytes],
        masks: bytes | None,
        seed: int | None,
    ) -> bytearray: ...
    def estimate(
        self,
        name: str,
        observations: bytes,
        are_doubles: bool,
        state: tuple[bytes, bytes],
        masks: bytes | None,
        actions: list[list[float]] | None,
    ) -> bytearray: ...

@final
class Live:
    def __new__(cls, path: str, reading: Reading, seed: int, threads: int | None) -> Self: ...
    @property
    def keys(self) -> list[str]: ...
    def slots(self) -> list[tuple[str, int, int]]: ...
    def moved(self) -> list[tuple[str, int, int, int, float, list[tuple[int, str]]]]: ...
    def read(self, moment: int | None) -> bytearray: ...
    def write_weights(self, start: int, values: bytes) -> None: ...
    def reset_noise(self, envs: int) -> None: ...
    def act(self, observations: bytes, memory: bytes, masks: bytes) -> bytearray: ...
    def values(self, observations: bytes, memory: bytes) -> bytearray: ...
    def begin(
        self,
        n_updates: int,
        learning_rate: float,
        clip_range: float | None,
        clip_range_vf: float | None,
    ) -> None: ...
    def learn_rollout(self, envs: int, arrays: dict[str, bytes]) -> None: ...
    def learn_sample(self, step: int, arrays: Sequence[bytes]) -> None: ...
    def finish(self) -> tuple[int, list[tuple[str, float]]]: ...

@final
class Run:
    def __new__(
        cls,
        old: str,
        new: str,
        reading: Reading,
        settings: Mapping[str, object],
        source: Environments,
        judges: Environments | None,
    ) -> Self: ...
    @property
    def record(self) -> str | None: ...
    def release(self) -> None: ...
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
def export(
    old: str, new: str, reading: Reading, settings: Mapping[str, object]
) -> dict[str, Any]: ...
def evaluate(
    path: str,
    reading: Reading,
    source: Environments,
    settings: Mapping[str, object],
    warn: Callable[[str], None],
) -> dict[str, Any]: ...
def checked_network(description: str) -> str: ...
def formula(pickle: bytes, numpy: str | None) -> str: ...
def check_output(old: str, new: str, reading: Reading, force: bool) -> None: ...
def page(path: str, reading: Reading) -> str: ...
def episodes_page(rewards: Sequence[float]) -> str: ...
def place(archive: str, buffer: str | None, new: str, force: bool) -> None: ...
