"""Films the first episode of an environment."""

from __future__ import annotations

from typing import Any, Iterable

from ._recipes import Unavailable
from ._vec_envs import Outcome, Plain, Served

USUAL_FPS = 30


def film(envs: Served, path: str) -> Served:
    """Has `envs` write a frame for each step: the one in which the agent takes that step."""
    env = envs.envs[0] if isinstance(envs, Plain) else envs.venv
    if isinstance(envs, Plain) and env.unwrapped.render_mode is None:
        env.unwrapped.render_mode = "rgb_array"
    writer = open_writer(path, getattr(env, "metadata", {}).get("render_fps") or USUAL_FPS)
    advance, close = envs.advance, envs.close

    def filmed(actions: Any) -> Iterable[Outcome]:
        frame = envs.render()
        if getattr(frame, "ndim", None) != 3:
            raise Unavailable("the environment renders no image; make it with render_mode='rgb_array'")
        # H.264 needs even sides.
        writer.append_data(frame[: len(frame) // 2 * 2, : frame.shape[1] // 2 * 2] if path.endswith(".mp4") else frame)
        return advance(actions)

    def finish() -> None:
        writer.close()
        close()

    vars(envs).update(advance=filmed, close=finish)
    return envs


def open_writer(path: str, fps: float) -> Any:
    try:
        import imageio.v2 as imageio
        import imageio_ffmpeg  # noqa: F401
    except ImportError as error:
        raise Unavailable("a video needs two packages in that Python: pip install imageio imageio-ffmpeg") from error
    if path.endswith(".mp4"):
        return imageio.get_writer(path, "FFMPEG", fps=fps, macro_block_size=1)
    # Pillow would merge frames that are alike. A palette for each frame needs no second pass.
    palette = "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1"
    return imageio.get_writer(path, "FFMPEG", fps=min(fps, 50), macro_block_size=1, codec="gif", pixelformat="pal8", quality=None, output_params=["-vf", palette])
