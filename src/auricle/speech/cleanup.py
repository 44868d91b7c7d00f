"""Turn typed text (Markdown, stray spaces, runs of marks) into the form that the model was given in training."""

import re
import unicodedata

HAN = "\u3400-\u4dbf\u4e00-\u9fff\u3040-\u30ff"  # with the kana
CLOSERS = "\"'”’)]}）】》」』"

_LINK = re.compile(r"\[([^\[\]\n]+)\]\((https?://[^()\s]+)\)")
_LINE_MARKERS = re.compile(r"(#{1,6}\s+)?(>\s+)?([-*+]\s+)?(\d+[.)]\s+)?")
_ARROW = re.compile(r" ?(?:<[-=]+>?|(?<![-=])[-=]+>|[→←↔⇒⇐⇔⟶⟵⟷⟹⟸⟺➔➜➡]) ?")
_VERBATIM = re.compile(
    r"""https?://[!-~]+
    | (?<![\w.+-]) [\w.+-]+ @ [\w-]+ (?:\.[\w-]+)+
    | (?<!\w) (?:[@\#]|[ur]/) \w+
    | (?<![\w.]) \. [A-Za-z] [\w.-]*
    | (?P<run> [A-Za-z0-9] [\w./+:-]* )""",
    re.VERBOSE | re.ASCII,
)
_SHIELD = "\ue000"  # of category C, so never in the text by the time that it stands for something
_SPACES = [
    (r"\s+", " "),
    (rf"(?<=[{HAN}]) (?=[{HAN}0-9])|(?<=[0-9]) (?=[{HAN}])", ""),
    (rf"(?<=[{HAN}])(?={_SHIELD}|[0-9]*[A-Za-z])", " "),
    (rf"((?:{_SHIELD}|(?<![A-Za-z0-9])[0-9]*[A-Za-z][A-Za-z0-9]*))(?=[{HAN}])", r"\1 "),
    (r" (?=[,.;!?”’」』】）》，。！？；：、])|(?<=[（【「『《“‘，。！？；：、]) ", ""),
]
_MARKS = [
    *((rf"\{a}\s?([^\{a}\{b}]+?)\s?\{b}", r'"\1"') for a, b in ("[]", "{}", "【】", "〖〗", "『』", "「」")),
    (rf"(^|[。！？!?；;] ?)《([^《》]+)》(?= ?(?:$|[。！？!?；;，,{_SHIELD}]|[-–—―]{{2}}))", r"\1\2"),
    (r" ?[-–—―]{2,} ?", "。"),
    (r"\.{3,}|…{2,}", "。"),
    (r"。{2,}", "。"),
    (r"[,，]{2,}", "，"),
]


def clean_up(text: str) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", text)  # a terminal's colours
    text = re.sub(r"\r\n?", "\n", text).replace("\u3000", " ")
    unwanted = {c for c in set(text) if unicodedata.category(c)[0] == "C" and c not in "\n\t"}
    text = _LINK.sub(r"\1 \2", text.translate(dict.fromkeys(map(ord, unwanted))))
    lines = [_LINE_MARKERS.sub("", line, count=1) for line in map(str.strip, text.split("\n")) if line]
    text = "".join([*map(close, lines[:-1]), *lines[-1:]])
    text = _ARROW.sub("，", re.sub(r"\s+", " ", text))

    shielded: list[str] = []

    def shield(match: re.Match[str]) -> str:
        if match["run"] and not (re.search("[A-Za-z]", match[0]) and re.search("[./+:-]", match[0])):
            return match[0]
        shielded.append(match[0])
        return _SHIELD

    text = _apply(_MARKS, _apply(_SPACES, _VERBATIM.sub(shield, text).replace("_", " ")))
    text = _apply(_SPACES, re.sub("[!?！？]{2,}", _one_of_each, text))
    originals = iter(shielded)
    return close(re.sub(_SHIELD, lambda _: next(originals), text).strip())


def close(text: str) -> str:
    """End a text with a mark. Without one, the model often does not stop."""
    last = text.rstrip(CLOSERS + "〉")[-1:]
    return text if not text or (last and unicodedata.category(last)[0] == "P") else text + "。"


def _apply(rules: list[tuple[str, str]], text: str) -> str:
    for pattern, replacement in rules:
        text = re.sub(pattern, replacement, text)
    return text


def _one_of_each(marks: re.Match[str]) -> str:
    return "？" * bool(set(marks[0]) & set("?？")) + "！" * bool(set(marks[0]) & set("!！"))
