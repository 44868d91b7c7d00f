"""Spell out numbers, dates, money and titles, in English and Chinese. Any other language is left as it is."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from auricle.speech.chunks import sentences
from auricle.speech.cleanup import clean_up

log = logging.getLogger(__name__)

_CHINESE = "\u3400-\u9fff"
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
    years yes yesterday you your""".split()  # noqa: SIM905
)
# These are English too, but prove nothing.
_SHARED = frozenset("a am an as at be by do for go he i in me my no on or so to was we will".split())  # noqa: SIM905
_NEEDS_SPELLING = re.compile(r"[\d&%$€£¥℃°]|\b(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|etc)\b")
_COUNTS = "a|the|per|few|several|many|one|two|three|four|five|six|seven|eight|nine|eleven|twelve|hundred"
_DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_PIECE = 400  # characters at a time: the grammars' time grows faster than the text


def normalize(text: str, keep_lines: bool = False) -> str:
    """Clean-up, spoken forms, clean-up."""
    lines = [clean_up(line) for line in text.splitlines()] if keep_lines else [clean_up(text)]
    language = language_of(" ".join(lines)) if any(map(_NEEDS_SPELLING.search, lines)) else None
    return "\n".join(_spelled(line, language) for line in lines if line)


def _spelled(text: str, language: str | None) -> str:
    if not language or not (grammar := _grammar()):
        return text

    def spell(piece: re.Match[str]) -> str:
        words = piece[0].strip()
        if not _NEEDS_SPELLING.search(words):
            return piece[0]
        spoken = (_english if language == "en" else _chinese)(words, grammar)
        return piece[0].replace(words, re.sub(r'\\(["\\])', r"\1", spoken))  # the grammars leave their escapes in

    pieces = re.compile(rf".{{1,{_PIECE}}}(?:$|[ ，、])|.{{1,{_PIECE}}}")
    return clean_up("".join(pieces.sub(spell, sentence) for sentence in sentences(text)))


def language_of(text: str) -> str | None:
    """ "en", "zh", or None for any other, and wherever the text does not tell."""
    if re.search("[\u3040-\u30ff\uac00-\ud7af]", text):  # Japanese and Korean use Chinese characters too
        return None
    words = re.findall(rf"[^\W\d_{_CHINESE}]+(?:'[a-z]+)?", text.lower().replace("’", "'"))
    if len(re.findall(f"[{_CHINESE}]", text)) >= max(len(words), 1):
        return "zh"
    words = [word for word in words if len(word) > 1 or word in _SHARED or not word.isascii()]  # not U.S., or e.g.
    foreign = sum(not word.isascii() for word in words) + len(re.findall("[¿¡]", text))
    sure, shared = (sum(word in known for word in words) for known in (_ENGLISH, _SHARED))
    return "en" if sure and 4 * sure + 2 * min(shared, 2 * sure) >= len(words) + 2 * foreign else None


def _english(text: str, grammar: Callable[..., str]) -> str:
    """The grammar reads 1,204 as "thousand two hundred and four", and 1000 as "ten hundred"."""
    text = _misread_forms(text, grammar)
    spoken = grammar(text, lang="en")
    if not re.search(r"1,?\d{3}", text):  # then any such words are the writer's
        return spoken
    spoken = re.sub(r"\bten hundred\b", "one thousand", spoken)
    return re.sub(
        rf"(\b(?i:{_COUNTS}|\w*(?:ten|teen|ty))[ -])?\bthousand\b",
        lambda found: f"{found[1] or 'one '}thousand",
        spoken,
    )


def _misread_forms(text: str, grammar: Callable[..., str]) -> str:
    """Rewrite what the grammar gets wrong. Each comment says what it would read."""

    def decade(found: re.Match[str]) -> str:
        return re.sub("y$", "ie", _english(found[1], grammar)) + "s"

    def digits(group: str) -> str:
        return " ".join(_DIGITS[int(digit)] for digit in group)

    year = r"(?:1[1-9]|20)\d\d"
    rules: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
        (r"(?<![\w.,])((?:1\d|20)\d0)['’]?s\b", decade),  # 1990s as seconds
        (r"(?<!\w)['’](?=[2-9]0s\b)", ""),  # '80s with its apostrophe
        (rf"(?<![\w.,-])({year})[-–]({year})(?![\w-])", r"\1 to \2"),  # 1914-1918 as thousands
        (r"(?<![\w.,-])(\d{3})-(?!\d\d00)(\d{4})(?![\w-])", lambda n: f"{digits(n[1])}, {digits(n[2])}"),  # a range
        (r"(?<![\w.])(\d+)\.(\d+)\.(\d{1,3})(?!\.?\w)", r"\1 point \2 point \3"),  # 3.1.2 with a full stop
        (r"(?<![\w.,$€£¥-])100([1-9])(?![\w%]|[.,:/-]\d)", r"one thousand and \1"),  # 1001 as ten zero one
        (r"(?<!\S)\.(?=\d)", "0."),  # .5 as five
        (
            r"(?<![\w/])(24/7|50/50|9/11)(?![\w/])",
            lambda pair: " ".join(grammar(n, lang="en") for n in pair[0].split("/")),
        ),  # fractions
        (r"(?<![\w.,$€£¥])(\d[\d.,]*) m\b(?![/²³'’])", lambda n: f"{n[1]} meter{'s' * (n[1] != '1')}"),  # minutes
    ]
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _chinese(text: str, grammar: Callable[..., str]) -> str:
    """The grammar reads every hyphen as a minus, and 第2 as 第两."""
    text = re.sub(rf"(?<=[{_CHINESE}]) ?- ?(?=[{_CHINESE}])", "，", text)
    text = re.sub(rf"(?<=.)-(?!\d)(?=.)|(?<=[^\d{_CHINESE} =+*/<>(（\[，：])-(?=\d)", " ", text)
    return grammar(text, lang="zh").replace("第两", "第二")


@cache
def _grammar() -> Callable[..., str] | None:
    try:
        import wetext
    except ImportError:
        log.warning("Numbers are not spelled out, and may be misread. To have that: pip install 'auricle[spoken]'")
        return None

    def grammar(text: str, lang: str) -> str:
        with suppress(AssertionError):  # for what it cannot parse, such as "[3", it raises this or gives nothing
            if spoken := wetext.normalize(text, lang=lang):
                return spoken
        words = text.split()
        return " ".join(grammar(word, lang) for word in words) if len(words) > 1 else text

    return grammar
