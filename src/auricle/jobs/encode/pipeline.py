"""Take the segments of one recording through the steps: read, cut, transcribe, denoise, and compute the columns."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from auricle.audio import Audio
from auricle.audio.stream import mono_at
from auricle.corpus.outcome import Outcome
from auricle.errors import AudioError
from auricle.jobs.encode.batch_encoder import BatchEncoder
from auricle.jobs.encode.clips import Clip, Result
from auricle.jobs.encode.labels import text_checksum
from auricle.runtime.parallel.cores import one_ahead
from auricle.sources.segment import Segment, Skip, is_all
from auricle.sources.source_file import SourceFile, SpanReader
from auricle.steps.blocks import RATE
from auricle.steps.cut import CutStep, Piece
from auricle.steps.denoise import denoise
from auricle.steps.speech_steps import ASR

_BLOCK_SECONDS = 10
_SHORT_SECONDS = 60  # a segment up to this long is not decoded again for its clips


class NoClips(AudioError):
    """A segment was read whole, and holds nothing that could be a clip."""

    def __init__(self, outcome: Outcome) -> None:
        if any(seconds >= 1 for reason, seconds in outcome.speech.items() if reason != "music"):
            reason = max(outcome.speech, key=outcome.speech.__getitem__).replace("_", " ")
            super().__init__("no clips", f"none of its speech could be kept, mostly as: {reason}")
        else:
            super().__init__("no speech", "none was found in it")
        self.outcome = outcome


class _Refused(NamedTuple):
    clip: Clip
    error: AudioError


class Pipeline:
    """The steps, for the segments of one file. With `two_cores`, the next clip is decoded while one is encoded."""

    def __init__(self, file: SourceFile, encoder: BatchEncoder, two_cores: bool, scratch: Path) -> None:
        self.file = file
        self.contents = encoder.contents
        self._encoder = encoder
        self._two_cores = two_cores
        self._scratch = scratch

    def encode(self, segment: Segment) -> Result:
        """Cut a segment into clips, and compute every column."""
        file, columns = self.file, tuple(self.contents.types)
        facts = {"stat": file.stat, "sha256": file.sha256, "rate": file.reader.rate, "channels": file.reader.channels}
        outcome = Outcome(
            replace(segment, recording=replace(segment.recording, **facts)), columns=columns, settled=True
        )
        cut = self._cut_for(segment)
        needs_words = cut.method == "speakers" or (cut.method == "pauses" and self.contents.transcribe)
        pieces = self._cut_by_speech(outcome, cut) if needs_words else self._cut_while_reading(outcome, cut)
        clips, refused = self._compute(pieces, columns, cut.min_seconds)
        outcome.rows, outcome.seconds = len(clips), sum(clip.segment.duration or 0 for clip in clips)
        outcome.silent_seconds = 0.0 if cut.method == "length" else max(outcome.silent_seconds - outcome.seconds, 0)
        self._encoder.leave_out(outcome.silent_seconds)
        if not clips:
            raise refused[0].error if refused else NoClips(outcome)
        for clip, error in refused[:1]:
            outcome.skip = Skip(segment.where, "short clip", f"at {clip.segment.start:g} s: {error.detail}")
        if refused or sum(outcome.speech.values()) - outcome.speech.get("kept", 0) > 0.2:
            outcome.dropped_under = cut.min_seconds
        outcome.is_irregular = file.reader.is_irregular()
        return Result(outcome, clips)

    def complete(self, result: Result) -> Result:
        """Add the columns that a segment's rows lack, on the cuts that they have."""
        held = result.outcome.columns
        if not (columns := tuple(column for column in self.contents.types if column not in held)):
            return result

        def with_audio() -> Iterator[tuple[Clip, Audio]]:
            for clip in result.clips:
                s = clip.segment
                yield clip, self.file.clip(s.start, s.duration or 0, s.recording.rate, s.channel)

        clips, refused = self._compute(with_audio(), columns)
        if refused:
            raise refused[0].error
        return Result(replace(result.outcome, columns=held + columns), clips)

    def _compute(
        self, clips: Iterable[tuple[Clip, Audio]], columns: Collection[str], shortest: float = 0
    ) -> tuple[list[Clip], list[_Refused]]:
        """The steps after the cut, in their fixed order. Gives the clips that passed, and those that were refused."""
        encoder, contents, passed, refused = self._encoder, self.contents, [], []
        with closing(one_ahead(clips)) if self._two_cores else nullcontext(clips) as decoded:
            for clip, audio in decoded:
                seconds, keys = audio.duration, encoder.keys(clip.segment, [c for c in columns if c not in clip.values])
                due = encoder.not_computed(keys)
                speech = {column: due.pop(column) for column in contents.step_types if column in due}
                try:
                    if seconds + 1 / audio.rate <= shortest:
                        raise AudioError("too short", f"{seconds:.3g} s is under --min-seconds {shortest:g}")
                    encoder.add(audio, speech)  # words and voices are taken from the audio as it is
                    if due and contents.denoise:
                        audio = denoise(encoder.model(contents.denoise), audio)
                    encoder.add(audio, due)
                    passed.append(Clip(clip.segment, clip.whole, clip.keys | keys, clip.old_row, clip.values))
                except AudioError as error:
                    refused.append(_Refused(clip, error.with_traceback(None)))
                del audio  # the models have their own, smaller copies
                encoder.advance(seconds, self.file.bytes_in(seconds))
        self.file.check_untouched()
        return passed, refused

    def _cut_for(self, segment: Segment) -> CutStep:
        """--diarize leaves the cuts of a given span, and of a recording whose text nothing could place."""
        cut, reader = self.contents.cut, self.file.reader
        is_span = segment.start or not is_all(segment.duration, (reader.expected_frames or 0) / reader.rate)
        if cut.method == "speakers" and (is_span or (segment.own_text and not self.contents.transcribe)):
            return CutStep(max_seconds=max(cut.max_seconds, CutStep.max_seconds))
        return cut

    def _cut_while_reading(self, outcome: Outcome, cut: CutStep) -> Iterator[tuple[Clip, Audio]]:
        span = self._span(outcome.segment)
        yield from map(lambda piece: _clip(outcome.segment, piece), cut(span, self._encoder.settings))  # noqa: C417
        _note_length(outcome, span.frames, span.is_all_of_file)
        outcome.fingerprint = span.fingerprinter.result()

    def _cut_by_speech(self, outcome: Outcome, cut: CutStep) -> Iterator[tuple[Clip, Audio]]:
        """The cuts are known only once each step has had the whole segment. Then its clips are read."""
        from auricle.steps.speech_cuts import SpeechClip, cut_speech

        segment, encoder, span = outcome.segment, self._encoder, self._span(outcome.segment)
        head = span.read(_SHORT_SECONDS * span.rate)
        short, diarizer = span.ended, encoder.diarizer if cut.method == "speakers" else None

        def progress(seconds: float) -> None:
            share = seconds / (1 + bool(diarizer) + bool(encoder.transcriber))  # the clips' columns have the rest
            encoder.report(share, self.file.bytes_in(share))

        def find_cuts() -> object:
            blocks = mono_at(chain([head], span.blocks(_BLOCK_SECONDS)), span.rate, RATE)
            cuts = cut_speech(blocks, segment.own_text, cut, encoder.transcriber, diarizer, self._scratch, progress)
            return *cuts, span.frames, span.is_all_of_file, span.fingerprinter.result()

        found, outcome.speech, frames, is_all_of_file, fingerprint = encoder.journaled(segment, find_cuts)
        outcome.fingerprint = tuple(fingerprint)
        _note_length(outcome, frames, is_all_of_file)
        for start, end, values, aligned_text in map(SpeechClip._make, found):
            first, stop = (round(min(time * span.rate, frames)) for time in (start, end))
            samples = head[first:stop] if short else self.file.read(span.first + first, stop - first, segment.channel)
            clip, audio = _clip(segment, Piece(span.first + first, samples, stop - first == frames))
            clip.values, clip.segment.text, clip.segment.text_source = values, aligned_text, aligned_text and "aligned"
            outcome.placed_text = text_checksum(segment) if ASR in values else 0
            yield clip, audio

    def _span(self, segment: Segment) -> SpanReader:
        return SpanReader(self.file, segment.start, segment.duration, segment.channel)


def _clip(segment: Segment, piece: Piece) -> tuple[Clip, Audio]:
    audio = Audio(piece.samples, segment.recording.rate)
    own = Segment(segment.id, segment.recording, piece.start / audio.rate, audio.duration, segment.channel)
    return Clip(own, piece.whole), audio


def _note_length(outcome: Outcome, frames: int, is_all_of_file: bool) -> None:
    """All of it counts as left out, until the clips have been added up."""
    outcome.silent_seconds = frames / outcome.recording.rate
    outcome.file_seconds = outcome.silent_seconds if is_all_of_file else None
