"""Speech to text: transcribe a recording, place an author's text in it, cut it into clips, and check a given text."""

from auricle.steps.transcribe.alignment import align_text
from auricle.steps.transcribe.checking import TextCheck, check_text
from auricle.steps.transcribe.cutting import Clip, cut_clips
from auricle.steps.transcribe.transcriber import Transcriber
from auricle.steps.transcribe.transcript import Segment, Span, Transcript, Word
from auricle.steps.transcribe.windows import KnownSpeech

__all__ = [
    "Clip",
    "KnownSpeech",
    "Segment",
    "Span",
    "TextCheck",
    "Transcriber",
    "Transcript",
    "Word",
    "align_text",
    "check_text",
    "cut_clips",
]
