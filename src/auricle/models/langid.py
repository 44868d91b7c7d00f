"""py3langid's classifier, which tells the language of a text by its letter n-grams."""

from functools import cache
from typing import Any


@cache
def load_classifier(languages: frozenset[str]) -> Any:
    """Its `rank(text)` gives each of `languages` with its probability. Loading it takes about 0.5 s and 100 MB."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    classifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    classifier.set_languages(sorted(languages))
    return classifier
