"""`Decoder`, which either library gives for an open file, and the errors that both raise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from auricle.audio.arrays import Floats
from auricle.errors import AudioError

BLOCK_SAMPLES = 1 << 19  # over all channels


@dataclass
class Decoder:
    """An open audio stream: its layout, and an iterator over its samples."""

    rate: int
    channels: int
    expected_frames: int | None  # from the header; only an estimate for lossy formats
    blocks: Iterator[Floats]  # [frames, channels]
    seek: Callable[[int], int] | None = None  # exact, and gives the position reached
    is_irregular: Callable[[], bool] = lambda: False  # whether other programs would misread what has been decoded


def damaged(cause: str) -> AudioError:
    return AudioError("damaged", f"it is cut short or corrupt ({cause.removeprefix('Error : ').rstrip('.')})")


def ends_early(seconds: float, stated: float) -> AudioError:
    return AudioError("cut short", f"it ends at {seconds:.2f} s of the {stated:.2f} s that its header promises")
