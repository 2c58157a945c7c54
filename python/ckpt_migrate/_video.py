"""Films the first episode of an environment."""

from __future__ import annotations

from typing import Any, Iterable

import numpy as np

from ._recipes import Unavailable
from ._vec_envs import Outcome, Plain, Served

USUAL_FPS = 30
# H.264 needs even sides.
MP4: dict[str, Any] = {"output_params": ["-vf", "crop=trunc(iw/2)*2:trunc(ih/2)*2"]}
# Pillow would merge frames that are alike. A palette for each frame needs no second pass.
PALETTE = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
GIF: dict[str, Any] = {
    "codec": "gif",
    "pix_fmt_out": "pal8",
    "quality": None,
    "output_params": ["-vf", PALETTE],
}


def film(envs: Served, path: str) -> Served:
    """Has `envs` write a frame for each step: the one in which the agent takes that step."""
    env = envs.envs[0] if isinstance(envs, Plain) else envs.venv
    if isinstance(envs, Plain) and env.unwrapped.render_mode is None:
        env.unwrapped.render_mode = "rgb_array"
    try:
        from imageio_ffmpeg import write_frames
    except ImportError as error:
        raise Unavailable(
            "a video needs a package in that Python: pip install imageio-ffmpeg"
        ) from error
    fps = getattr(env, "metadata", {}).get("render_fps") or USUAL_FPS
    # Viewers slow a GIF down if it is faster.
    settings = {"fps": fps, **MP4} if path.endswith(".mp4") else {"fps": min(fps, 50), **GIF}
    advance, close = envs.advance, envs.close
    writer: Any = None

    def filmed(actions: Any) -> Iterable[Outcome]:
        nonlocal writer
        frame = envs.render()
        if getattr(frame, "ndim", None) != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
            raise Unavailable(
                "the environment renders no RGB image; make it with render_mode='rgb_array'"
            )
        if writer is None:
            writer = write_frames(
                path, frame.shape[1::-1], macro_block_size=1, ffmpeg_log_level="error", **settings
            )
            writer.send(None)
        writer.send(np.ascontiguousarray(frame))
        return advance(actions)

    def finish() -> None:
        if writer is not None:
            writer.close()
        close()

    vars(envs).update(advance=filmed, close=finish)
    return envs
