"""Give each sentence its own language. Parakeet transcribes any mix of its languages, and reports none of them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from auricle.models.langid import load_classifier
from auricle.steps.transcribe.transcript import Word, sentences

_MIN_WORDS = 5  # a shorter sentence tells too little, and goes with the one before
_RULED_OUT = 0.01  # the probability under which a text is not in the language that was heard


def with_own_languages(words: Iterable[Word], languages: frozenset[str]) -> Iterator[Word]:
    """`words` have the language that was heard in one window. Their text may tell another of `languages`."""
    told: dict[str | None, str] = {}  # by the last long sentence, in place of the language that it came with
    for sentence in sentences(words):
        heard = sentence[0].language
        if heard in languages and len(sentence) >= _MIN_WORDS and not sentence[0].doubtful:
            chances = dict(load_classifier(languages).rank("".join(word.text for word in sentence).lower()))
            told = {heard: max(chances, key=chances.__getitem__)} if chances[heard] < _RULED_OUT else {}
        yield from (replace(word, language=told[heard]) for word in sentence) if heard in told else sentence
