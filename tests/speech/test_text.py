import random
import re
import textwrap
from dataclasses import replace

import pytest

from auricle import UsageError
from auricle.models.moss_tts.prompt import PromptBuilder
from auricle.speech.chunks import halve, has_words, split_text
from auricle.speech.cleanup import clean_up
from auricle.speech.language import language_of
from auricle.speech.options import CHUNK_MODES, Options
from auricle.speech.spoken import normalize


@pytest.fixture(scope="module")
def split(pack):
    prompter = PromptBuilder(pack.parent / "files" / "tokenizer.model")
    return lambda text, mode, size: split_text(text, mode, size, lambda part: len(prompter.tokens(part)))


def test_clean_up_is_upstreams(expected):
    for case in expected["text"]["cleanup"]:
        assert clean_up(case["text"]) == case["out"]


def test_spoken_forms_are_upstreams_where_upstream_is_right(expected):
    ours = {
        "I have 3 cats and 1,204 books.": "I have three cats and one thousand two hundred and four books.",
        "他是第2名，吃了1/2个。": "他是第二名，吃了二分之一个。",
        "42": "forty two。",
        "That costs $12.50, or 15% more.": "That costs twelve dollars and fifty cents, or fifteen percent more.",
        "Meet me at 7:30 pm on March 5, 2021.": "Meet me at seven thirty PM on March fifth, twenty twenty one.",
        "Dr. Smith and Mr. Lee walked 5 km with 2 kg.": (
            "Doctor Smith and Mister Lee walked five kilometers with two kilograms."
        ),
    }
    ours |= {text: text for text in ("J'ai 3 chats et 21 livres.", "猫が3匹います。", "У меня 3 кошки.")}
    for case in expected["text"]["spoken"]:
        assert normalize(case["text"]) == ours.get(case["text"], case["out"])


@pytest.mark.parametrize(
    ("context", "said"), [("This is how I sound.", "forty two."), ("我有猫。", "四十二."), ("J'ai un chat.", "42.")]
)
def test_a_bare_number_is_in_the_language_of_the_voice(tts, voice, context, said):
    assert tts.stream("42.", replace(voice, text=context)).texts == [said]
    assert tts.stream("42.", voice, reference_text=context).texts == [said]


def test_spoken_forms_keep_the_rest_of_the_text():
    said = normalize('She said "take 1000" and a thousand left. Nothing else. It was 21,000.')
    assert said == 'She said "take one thousand" and a thousand left. Nothing else. It was twenty one thousand.'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("In the 1990s and the '80s, in her 20s.", "In the nineteen nineties and the eighties, in her twenties."),
        ("In the 70s, 80s and 90s.", "In the seventies, eighties and nineties."),
        ("The 1980s and 90s gave us 80s music.", "The nineteen eighties and nineties gave us eighties music."),
        ("They are in their 20s-30s.", "They are in their twenties to thirties."),
        ("Wait 30s, then 20s or 45s.", "Wait thirty seconds, then twenty seconds or forty five seconds."),
        ("The 30s timeout took 1m30s.", "The thirty second timeout took one minute thirty seconds."),
        ("It took 100s of years.", "It took hundreds of years."),
        ("30s.", "thirty seconds."),
        ("$5, 3rd, 42 km!", "five dollars, third, forty two kilometers!"),
        ("The war of 1914-1918.", "The war of nineteen fourteen to nineteen eighteen."),
        ("Call 555-1234 now.", "Call five five five, one two three four now."),
        ("Use the 3.11.2 one.", "Use the three point eleven point two one."),
        ("It is .5 of that.", "It is zero point five of that."),
        ("It took 1001 nights.", "It took one thousand and one nights."),
        ("We are open 24/7.", "We are open twenty four seven."),
        ("She ran 5 m, then 1 m.", "She ran five meters, then one meter."),
        ("Some thousand people and 3 more.", "Some thousand people and three more."),
        ("The U.S. has 50 states, e.g. Ohio.", "The U.S. has fifty states, e.g. Ohio."),
    ],
)
def test_everyday_numbers_keep_their_meaning(text, said):
    assert normalize(text) == said


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("1984. That was the year.\nYes.", "1984. That was the year.Yes."),
        ("42. That is the answer.", "42. That is the answer."),
        ("We had 5.\n3 more came,\nand went.", "We had 5. 3 more came, and went."),
        ('He left.\n"Stay," she said.', 'He left. "Stay," she said.'),
        ("Pages 5--10 are .5 wide, ’tis said.", "Pages 5-10 are .5 wide, ’tis said."),
        ("It is **very** *much* `so`, 2 * 3 * 4 and 2*3*4.", "It is very much so, 2 * 3 * 4 and 2*3*4."),
        ("One\x0cpage\u2028more", "One。page。more。"),
        ("می\u200cخواهم a\u200cb.", "می\u200cخواهم ab."),
        (
            "# A heading that is long enough to be wrapped\nthen\n1. an item that is long enough to be wrapped\n2. two",
            "A heading that is long enough to be wrapped。then。an item that is long enough to be wrapped。two。",
        ),
    ],
)
def test_clean_up_loses_and_invents_nothing(text, cleaned):
    assert clean_up(text) == cleaned


def test_wrapped_prose_is_read_as_if_it_were_not_wrapped():
    prose = (
        "The long war, of which Mr. Gray had told us so much, ended in 1945. Anna was then 12. She left for London "
        'with 3 trunks, and said: "I shall be back by the time that I am 30." Nobody in Dover believed her. '
    ) * 3
    for width in range(70, 121):
        assert clean_up(textwrap.fill(prose, width)) == prose.strip()


def test_chunks_keep_the_spaces_of_korean_and_of_english_with_a_chinese_word(split):
    for sentences in "네 맞아요. 정말 그래요. ", "We saw 東京 at 5. 3 of us left. ":
        chunks = split(sentences * 20, "tokens", None)
        assert len(chunks) > 1
        assert " ".join(chunks) == (sentences * 20).strip()


def test_what_the_grammar_cannot_parse_is_kept():
    assert normalize("We have [3 and then 4 more.") == "We have [3 and then four more."
    assert normalize('We have [<"12>é* and 4 more.').endswith("and four more.")
    assert normalize("\x1b[1;32mWe have 4.\x1b[0m") == "We have four."


@pytest.mark.parametrize(
    "text",
    [
        "Tengo 3 gatos y no me gustan.",
        "Was will er am 3. Mai in Berlin?",
        "Ho 3 gatti a casa, e i cani no.",
        "To jest 5 domów i 2 koty.",
        "Jag har 2 katter i mitt hus.",
        "Mám 3 kočky a to je vše.",
        "On a vu le film The Birds avec 3 amis hier soir.",
        "Jeg vil have 3 æbler.",
        "¿Has visto 3 gatos?",
        "고양이가 3마리 있어요.",
        "Custa US$ 49, na loja.",
        "Cuesta $9.99",
        "Kapitel 3",
        "Am 12. August 2000",
        "Sono le 5.",
        "Глава 3",
    ],
)
def test_other_languages_get_no_spoken_forms(text):
    assert language_of(text) is None


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("Total: $9.99", "Total: nine dollars and ninety nine cents"),
        ("Gate 14 closes at 9.", "Gate fourteen closes at nine."),
        ("Level 5 unlocked!", "Level five unlocked!"),
        ("Soak 6 crackers in water.", "Soak six crackers in water."),
        ("Retrieved 31 August 2012.", "Retrieved the thirty first of August, twenty twelve."),
    ],
)
def test_english_without_common_words_is_spelled_out(typed, said):
    assert normalize(typed).startswith(said)


def test_a_voice_s_transcript_decides_only_for_a_text_that_leans_to_english():
    english, german = "This is what she says.", "Das sagt sie."
    assert normalize("Section 2.", context=english) == "Section two."
    assert normalize("Section 2.", context=german) == "Section 2."
    assert normalize("Kapitel 2.", context=english) == "Kapitel 2."


def test_chunks_are_upstreams_where_upstream_is_right(expected, split):
    faulty = 0
    for case in expected["text"]["token_chunks"] + expected["text"]["character_chunks"]:
        chunks = split(case["text"], case.get("mode", "tokens"), case.get("budget", case.get("size")))
        if all(has_words(chunk) and not chunk.endswith("Dr.") and "3. 5" not in chunk for chunk in case["chunks"]):
            assert chunks == case["chunks"]
        else:
            faulty += 1
            assert "".join(chunks).replace(" ", "") == "".join(case["chunks"]).replace(" ", "")
            assert chunks[-2:] == case["chunks"][-2:]
    assert faulty == 4


@pytest.mark.parametrize("mode", CHUNK_MODES)
def test_chunks_hold_all_the_text_and_never_split_a_number_or_a_title(split, mode):
    unbroken = ["3.5", "Dr. Lee", "1,204", "7:30", "J. Doe", ".25", "Jan. 9"]
    words = [*unbroken, "the", "harbour", "end.", "so,", "why?!", "...", "你好，", "世界。", "，", "[a tag]", "line.\n"]
    generator = random.Random(0)
    for _ in range(200):
        text = " ".join(["Go", *generator.choices(words, k=generator.randint(1, 30)), "now."])
        chunks = split(text, mode, generator.choice([1, 2, 5, 12, 40]))
        assert re.sub(r"\s", "", "".join(chunks)).removesuffix("。") == re.sub(r"\s", "", text)
        assert all(map(has_words, chunks))
        for whole in unbroken:
            assert sum(chunk.count(whole) for chunk in chunks) == text.count(whole), (text, chunks)


def test_lines_survive_clean_up_for_the_mode_that_cuts_at_them(split):
    assert split(normalize("One.\r\n\r\nTwo.\n", keep_lines=True), "endline", None) == ["One.", "Two."]


def test_halves_are_cut_at_the_best_boundary_near_the_middle():
    assert halve("We met Dr. Lee at noon, and then we left.") == ["We met Dr. Lee at noon,", "and then we left."]
    assert halve("Oh, one two three four five six") == ["Oh, one two three", "four five six"]
    assert halve("今天天气很好。") == ["今天天", "气很好。"]
    assert halve("Hello.") == ["Hello."]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_tokens", 0),
        ("max_tokens", 2.5),
        ("max_tokens", True),
        ("active_codebooks", 17),
        ("seed", -1),
        ("seed", 2**32),
        ("do_sample", "no"),
        ("temperature", 0),
        ("temperature", float("nan")),
        ("temperature", float("inf")),
        ("temperature", None),
        ("top_p", 1.1),
        ("top_k", -1),
        ("repetition_penalty", 0),
        ("text_temperature", -1),
        ("text_top_p", "1"),
        ("text_top_k", -1),
        ("reference_text", " "),
        ("text_chunk_size", -1),
        ("text_chunk_mode", "words"),
        ("normalize", 1),
        ("speed", 2),
    ],
)
def test_a_wrong_option_is_named(name, value):
    with pytest.raises(UsageError, match=name):
        Options.from_dict({name: value})
