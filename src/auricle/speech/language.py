"""Tell English and Chinese, the two languages whose numbers can be spelled out, from all others."""

import re

from auricle.models.langid import load_classifier

CHINESE = "\u3400-\u9fff"
# Common words of English that are not also common words of another language that the model speaks.
_ENGLISH = frozenset(
    """about above add after again ago all already always and another any anything are around ask asked away back
    because been before being below best better between big books both bring but buy call called came can can't cats
    chapter children city cost costs could cup day days did didn't does doesn't dogs don't done down during each
    eight enough every feet few find first five found four friday from get give going good got great had half has
    have hello help her here high him his home hour hours house how i'll i'm i've if inches into is isn't it it's
    items its just keep know last leaves left less like little long look made make many march may meet might miles
    monday money month months more morning most mr mrs much must need never new next night nine noon not nothing now
    number o'clock of off old once one only open order other our out outside over own paid pay people please pounds
    price really right room said same saturday saw say says see seven she should since small some something still
    such sunday take tell than thank thanks that that's the their them then there these they things think this those
    though three through thursday times today tomorrow tonight too took tuesday two until up us use used very wait
    want wednesday week weeks well went were what when where which while who why with without work world would year
    years yes yesterday you your january february june july october""".split()  # noqa: SIM905
)
# These are English too, but prove nothing.
_SHARED = frozenset("a am an as at be by do for go he i in me my no on or so to was we will".split())  # noqa: SIM905
_NUMBERS_ENDING = re.compile(
    r"(?<=\d) ?(?:st|nd|rd|th|[AaPp]\.?[Mm]|[kcm]?[mg](?:/[sh])?|m?s|min|h|°[CF]|[kKMB]|bn|[mkMG]?(?:Wh?|V|Hz|B)|mph)\b"
)
# Forms that other languages seldom have: German writes "12. August", and the rest have no capital in a month.
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sept?|Oct|Nov|Dec|March|April|August|September|November|December)"
_ENGLISH_FORM = re.compile(rf"\b{_MONTH}\b\.? \d\d?\b|\b\d\d? {_MONTH}\b|\d(?:st|nd|rd|th)\b|(?<!\w)[$£]\d+\.\d\d\b")
# The model's languages that have Latin letters, and Dutch, which would otherwise pass for English.
CANDIDATES = frozenset(["en", "cs", "da", "de", "es", "fr", "hu", "it", "nl", "pl", "pt", "sv", "tr"])
_CLASSIFIED_WORDS = 300  # from the start of a text
_FORM_ODDS = 3  # a text with an English form is English, unless another language is this many times likelier


def language_of(text: str, context: str | None = None) -> str | None:
    """Return "en" or "zh", or None for another or an unclear language.

    `context` is the voice's transcript. A text of numbers alone is in its language, or else in English.
    Common words decide first. A text with digits that they leave open goes to a classifier.
    """
    has_digits = re.search(r"\d", text)
    if has_digits and not any(map(str.isalpha, _NUMBERS_ENDING.sub("", text))):
        return language_of(context) if context else "en"
    if re.search("[\u3040-\u30ff\uac00-\ud7af]", text):  # Japanese and Korean use Chinese characters too
        return None
    plain = re.sub(r"\b[A-Z]{1,3}\$", "$", text).lower().replace("’", "'")  # the US of US$ is no word
    words = re.findall(rf"[^\W\d_{CHINESE}]+(?:'[a-z]+)?", plain)
    if len(re.findall(f"[{CHINESE}]", text)) >= max(len(words), 1):
        return "zh"
    words = [word for word in words if len(word) > 1 or word in _SHARED or not word.isascii()]  # not U.S., or e.g.
    foreign = sum(not word.isascii() for word in words) + len(re.findall("[¿¡]", text))
    sure, shared = (sum(word in known for word in words) for known in (_ENGLISH, _SHARED))
    if sure and 4 * sure + 2 * min(shared, 2 * sure) >= len(words) + 2 * foreign:
        return "en"
    if not has_digits or 5 * foreign >= len(words):
        return None
    chances: dict[str, float] = dict(load_classifier(CANDIDATES).rank(" ".join(words[:_CLASSIFIED_WORDS])))
    if _ENGLISH_FORM.search(text):
        needed = max(chances.values()) / _FORM_ODDS
    else:  # English must be likelier than all others together, or for an English voice than any one
        needed = max(chances.values()) if context and language_of(context) == "en" else 0.5
    return "en" if chances["en"] >= min(needed, 0.5) else None
