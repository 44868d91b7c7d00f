"""The benchmark cases. Each takes a `Run` and yields its rows; a work's first row is the one that is summarized."""

from benchmarks.cases import (
    audio,
    corpus,
    exports,
    headline,
    models,
    speakers,
    speech,
    speechllm,
    transcription,
    whisper,
)

_ALL = models.CASES | transcription.CASES | whisper.CASES | speakers.CASES | speech.CASES | exports.CASES | audio.CASES
_ALL |= speechllm.CASES | corpus.CASES | headline.CASES
# The most important come first, so that a run that is stopped has their rows.
_FIRST = (
    "mimi whisper moss whisper-mel glm-mel levels segment clean glm-speaker dnsmos speech glm-tokens same-l parakeet"
)
CASES = {name: _ALL[name] for name in [*_FIRST.split(), *_ALL]}
