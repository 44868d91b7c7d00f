import json

import numpy as np
import pytest

import auricle


@pytest.fixture(scope="session")
def pack(shared):
    return shared / "reference" / "moss-tts-nano" / "expected"


@pytest.fixture(scope="session")
def expected(pack):
    arrays = {name: array for part in ("greedy", "audio") for name, array in np.load(pack / f"{part}.npz").items()}
    return arrays | {name: json.loads((pack / f"{name}.json").read_bytes()) for name in ("cases", "text")}


@pytest.fixture(scope="session")
def checkpoints(stand_in):
    return {"checkpoint": stand_in("moss-tts-nano"), "codec": stand_in("moss-audio-tokenizer-nano")}


@pytest.fixture(scope="package")
def tts(checkpoints):
    return auricle.TTS(**checkpoints, precision="f32", device="cpu")


@pytest.fixture(scope="package")
def voice(tts, pack):
    return tts.clone(pack / "voice.flac")
