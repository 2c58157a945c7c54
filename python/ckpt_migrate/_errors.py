"""Findings, errors and warnings, in the words of a Python caller."""

from __future__ import annotations

import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

#: The flags whose values are neither lists nor mappings, with the argument of each.
VALUED_FLAGS = {
    "--actions": "actions",
    "--format": "format",
    "--max-size": "max_size",
    "--max-steps": "max_steps",
    "--observations": "observations",
    "--refill": "refill",
    "--replay-buffer": "replay_buffer",
    "--sb3": "sb3",
    "--timesteps": "timesteps",
    "--until": "until",
    "--vecnormalize": "vecnormalize",
}
SWITCHES = {
    "--force": "force=True",
    "--no-masking": "use_masking=False",
    "--no-replay-buffer": "replay_buffer=False",
    "--no-vecnormalize": "vecnormalize=False",
    "--slim": "slim=True",
    "--save-every": "save_every",
}
#: A flag, and perhaps the shell's word behind it.
FLAG = re.compile(
    r"(?<![\w`/.-])(--[a-z0-9-]+)"
    r"(?: (\"[^\"]*\"|(?:'[^']*'|\\'|[^\s',;)])*(?:'[^']*'|[^\s',;.:)])))?"
)


@dataclass(frozen=True)
class Finding:
    """One thing found in a file. `ckpt-lint --explain RULE` says more about its rule."""

    path: str
    rule: str
    key: str
    message: str
    #: What migration does about it.
    outcome: Literal["mended", "loss", "refused", "kept"]
    #: The flags of ckpt-migrate that settle it.
    remedy: tuple[str, ...]
    #: Only lint() gives one.
    severity: Literal["error", "warning"] | None = None


class Error(Exception):
    """The job could not be done: a file is missing, damaged, over a limit or no checkpoint."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class RefusedError(Error):
    """The file was understood and rejected. `findings` names each key at fault and its remedy."""


class SpaceError(Error, ValueError):
    """The environment's observations or actions are not those of the agent."""


def argument(flag: str, value: str) -> str | None:
    """A flag of the programs, as an argument of a call."""
    key, _, text = value.partition("=")
    if flag == "--set":
        return f"set={ {key: text}!r}"
    if flag == "--allow" and text:
        return f"allow={ {key: text}!r}"
    if flag in ("--allow", "--drop"):
        return f"{flag[2:]}=[{value!r}]"
    if flag in VALUED_FLAGS:
        is_bare = value.isdigit() or value in ("FILE", "N", "STEP", "SIZE")
        return f"{VALUED_FLAGS[flag]}={value if is_bare else repr(value)}"
    return None


def argument_for(finding: Finding) -> str | None:
    """A finding's remedy, as arguments."""
    pairs = zip(finding.remedy[::2], finding.remedy[1::2])
    return ", ".join(filter(None, (argument(*pair) for pair in pairs))) or None


def with_arguments(text: str) -> str:
    """Turns the flags that a message suggests into arguments."""

    def replace(match: re.Match[str]) -> str:
        flag, word = match.groups()
        rest = f" {word}" if word else ""
        if flag in SWITCHES:
            return SWITCHES[flag] + rest
        if not word or word in ("and", "exclude", "for", "is", "or", "raises"):
            name = flag[2:] if flag in ("--allow", "--drop", "--set") else VALUED_FLAGS.get(flag)
            return (f"`{name}`" if name else flag) + rest
        value = word.strip('"') if os.name == "nt" else "".join(shlex.split(word + " "))
        return argument(flag, value) or match[0]

    return FLAG.sub(replace, text)


def complaint(text: str) -> str:
    """What a program has printed about a failure, without what only a shell's user needs."""
    text = re.sub(r"^error: ", "", text, flags=re.MULTILINE).partition("\n\nFor more information")[
        0
    ]
    return with_arguments(re.sub(r"'--([a-z0-9-]+) <[A-Z]+>'", r"`\1`", text))


def refusal(subject: str, findings: list[Finding]) -> RefusedError:
    """A program's advice is a command, where the caller needs arguments."""
    lines = [f"{subject} was refused:"]
    for finding in (finding for finding in findings if finding.outcome == "refused"):
        advice = argument_for(finding)
        line = f"  {finding.key} {with_arguments(finding.message)}"
        lines.append(line + (f"; pass {advice}" if advice else ""))
    return RefusedError("\n".join(lines), findings)


def warn(message: str) -> None:
    """Warns at the line that called this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
