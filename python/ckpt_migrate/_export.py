"""Exporting to ONNX and C."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._call import Call, Source, Target, label
from ._options import Allowed, Imports, Statistics, reading, with_allowed


def export(
    path: Source,
    out: Target,
    *,
    outputs: Iterable[str] = (),
    opset: int | None = None,
    engine: str | None = None,
    raw_frames: bool = False,
    frame_stack: int | None = None,
    time_limit: int | None = None,
    vecnormalize: Statistics = None,
    allow: Allowed = (),
    imports: Imports = (),
    set: Mapping[str, object] | None = None,
    drop: Iterable[str] = (),
    force: bool = False,
    max_size: int | str | None = None,
) -> dict[str, Any]:
    """Writes the agent as ONNX, or as a C header if the name of `out` ends in ".h".

    `outputs` adds "probabilities", "q_values" or "value" to the action. `opset` is by default the
    lowest that the graph needs. engine="godot" gives the names that Godot RL's plugin calls.
    With `raw_frames` or `frame_stack` it takes one frame at a time, and carries the others as
    state.

    Returns what `ckpt-export --json` prints. Raises RefusedError or Error.
    """
    name = os.path.basename(label(out))
    with Call() as call:
        old = call.source(path)
        new = call.target(out, force, name if name.endswith(".h") else "agent.onnx")
        options = reading(
            call,
            vecnormalize,
            allow,
            set,
            drop,
            max_size,
            with_allowed(imports, allow),
            frame_stack,
            time_limit,
        )
        names = outputs.split(",") if isinstance(outputs, str) else list(outputs)
        settings = {
            "force": force,
            "outputs": names,
            "opset": opset,
            "engine": engine,
            "raw_frames": raw_frames or (frame_stack or 1) > 1,
        }
        report = _native.export(old, new, options, settings)
        for warning in report["warnings"]:
            call.warn(warning)
        return {"version": 1, "output": call.shown(new), **report}
