import base64
import html
import io
import json
import os
import re
import shutil
from dataclasses import replace

import av
import duckdb
import numpy as np
import pytest
import soundfile
from browser import browser, page  # noqa: F401
from support import noise, run
from synthetic_corpus import DNSMOS, LEVELS, codes, scores, write_corpus

import auricle
from auricle.corpus.contents import Contents
from auricle.corpus.shard_file import write_shard
from auricle.corpus.store import Store
from auricle.files import sha256_of
from auricle.jobs.passed_over import passed_over, record_passed_over
from auricle.jobs.report.job import report
from auricle.jobs.report.media import mp3, spectrogram
from auricle.steps.denoise import DenoiseStep
from auricle.steps.speech_steps import TranscribeStep

# ruff: noqa: F811  (a fixture's name is also a test's argument)

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)> \"'&amp; {{ 7 * 7 }} <!--"


def tone(hertz, seconds, rate=16_000):
    return (0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def source(path, samples, rate=16_000):
    """Write a recording, and give the fields of a row that is all of it."""
    soundfile.write(path, samples, rate)
    return {"path": str(path), "sha256": sha256_of(path), "duration": len(samples) / rate, "sample_rate": rate}


def made(corpus, **options):
    return report(corpus, corpus.with_suffix(".html"), **options).path


def sounds(path):
    """Each MP3 of a page, decoded by libsndfile, which did not write it."""
    found = re.findall(r"data:audio/mpeg;base64,([^\"]+)", path.read_text(encoding="utf-8"))
    return [soundfile.read(io.BytesIO(base64.b64decode(each))) for each in found]


def pitch(samples, rate):
    return np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)


def brightness(jpeg):
    with av.open(io.BytesIO(jpeg)) as picture:
        return next(picture.decode(video=0)).to_ndarray(format="gray").astype(float)


def shown(page):
    return page.locator("tbody tr:visible .id").all_inner_texts()


def words(page, selector):
    return " ".join(" ".join(page.locator(selector).all_text_contents()).split())


def query(corpus, select):
    return duckdb.sql(select.replace("CLIPS", f"read_parquet('{corpus}/data/*.parquet')")).fetchall()


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Rows without sources. Scores lie on round steps, where a cut is easiest to get wrong; some are missing."""
    random = np.random.default_rng(0)

    def row(number):
        quality = dict(zip(DNSMOS.fields, np.round(random.normal(3.2, 0.4, 3), 2).tolist(), strict=True))
        levels = {
            "loudness": -np.inf if number == 7 else random.normal(-24, 3),
            "peak": -random.exponential(3),
            "clipped": 0.02 if number == 8 else 0,
            "bandwidth": 8000,
        }
        return {
            "duration": 590.0 if number == 9 else round(random.uniform(1, 20), 1),
            "sample_rate": 44_100 if number % 10 == 0 else 16_000,
            "channels": 2 if number % 4 == 0 else 1,
            "speaker": f"voice-{number % 20}" if number % 50 else None,
            "text": f"Sentence {number} né ici" if number % 3 else None,
            "dnsmos": quality if number % 100 else None,
            "levels": levels,
        }

    folder = tmp_path_factory.mktemp("scored") / "corpus"
    write_corpus(folder, map(row, range(3000)), {"dnsmos": DNSMOS, "levels": LEVELS}, shard_rows=700)
    made(folder)
    return folder


@pytest.fixture
def opened(page, scored):
    page.goto(scored.with_suffix(".html").as_uri())
    return page


def test_the_command_reports_on_what_encode_wrote(page, speech, tmp_path):
    folder = tmp_path / "talks"
    folder.mkdir()
    for name in "lj-001-0002", "lj-001-0008", "367-130732-0004":
        for extension in ".flac", ".txt":
            shutil.copy(speech / f"{name}{extension}", folder)
    shutil.copy(speech / "lj-001-0008.flac", folder / "lj-copy.flac")
    (folder / "lj-empty.wav").touch()
    auricle.encode(folder, tmp_path / "corpus", to=["levels"], speaker_from="prefix", threads=1)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "corpus").rglob("*")}

    done = run("report", tmp_path / "corpus", "-o", tmp_path / "new" / "report.html")

    after = {path: path.stat().st_mtime_ns for path in (tmp_path / "corpus").rglob("*")}
    changed = {path.name for path, _ in after.items() ^ before.items()}
    assert changed - {".auricle"} == {"previews"}  # the list of reports, which `remove` prints
    seconds = sum(soundfile.info(path).duration for path in folder.glob("*.flac"))
    assert f"4 rows, {seconds:.1f} s, with 4 clips to hear" in done.stdout
    assert not done.stderr
    address = (tmp_path / "new" / "report.html").as_uri()
    page.goto(address)
    assert page.locator(".totals dt + dd").all_inner_texts() == [f"{seconds:.1f} s", "4", "2", "1", "1"]
    assert sorted(shown(page)) == sorted(f"talks/{path.name}" for path in folder.glob("*.flac"))
    assert "has never been surpassed." in words(page, "tbody")
    assert "lj-empty.wav the file has no bytes" in words(page, "#skips")
    assert "again with --to dnsmos." in words(page, "#measures > .note")
    [(loudness,)] = query(tmp_path / "corpus", "select min(levels.loudness) from CLIPS")
    assert f"From −{-loudness:.1f} to" in words(page, 'figure[data-measure="levels.loudness"]')
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert [each for each in page.requested if not each.startswith("data:")] == [address]


def test_the_page_tells_of_what_was_not_speech_and_what_was_passed_over(page, speech, tmp_path):
    talks, more, corpus = tmp_path / "talks", tmp_path / "more", tmp_path / "corpus"
    said, rate = soundfile.read(speech / "lj-001-0002.flac")
    for folder, others in (talks, ["a.pdf", "b.pdf", "c.<b>"]), (more, ["d.pdf", "e.mid"]):
        folder.mkdir()
        soundfile.write(folder / "talk.wav", np.pad(said, 4 * rate), rate)
        for name in others:
            (folder / name).touch()
    for sources in talks, more, talks:
        auricle.encode(sources, corpus, to=["levels"], segment=True, threads=1)
    page.goto(made(corpus, audio=False).as_uri())
    [(kept,)] = query(corpus, "select sum(duration) from CLIPS")
    assert words(page, "#total-cut dt + dd") == f"{1 - kept / 2 / (len(said) / rate + 8):.1%}".replace(".0", "")
    assert "was left out as not speech" in words(page, "#cut")
    assert words(page, "#total-passed dt + dd") == "5"
    assert words(page, "#passed") == "Passed over, as not recordings: 3 .pdf, 1 .mid, 1 .<b>."
    assert "nothing left out" not in words(page, "main")


def test_the_page_tells_of_the_recordings_that_a_split_rules_out(tmp_path):
    rows = [
        {"audio": source(tmp_path / f"{at}.wav", tone(300, 1))["path"], "split": split}
        for at, split in enumerate(["train", "test"])
    ]
    (tmp_path / "list.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    auricle.encode(tmp_path / "list.jsonl", tmp_path / "corpus", to=["levels"], split="train", threads=1)
    assert "1 <bdi>of other splits</bdi>" in made(tmp_path / "corpus", audio=False).read_text(encoding="utf-8")


def test_no_file_that_was_passed_over_is_counted_twice(tmp_path):
    store = Store.at(write_corpus(tmp_path / "corpus", [{}], {}))
    one, inner, other = (str(tmp_path / name) for name in ("one", "one/inner", "one more"))
    for folder in inner, other:
        os.makedirs(folder)

    def after(sources, **kinds):
        record_passed_over(store, sources, kinds, {})
        return sum(sum(run.kinds.values()) for run in passed_over(store))

    assert [after([inner], pdf=1), after([one], pdf=3), after([inner], pdf=1), after([other], pdf=2)] == [1, 3, 3, 5]
    assert after([one, other]) == 0


def test_totals_and_shares_equal_duckdbs(opened, scored):
    [(hours, clips, speakers, unnamed)] = query(
        scored, "select sum(duration) / 3600, count(*), count(distinct speaker), count(*) - count(speaker) from CLIPS"
    )
    assert words(opened, "#total-audio dt + dd") == f"{hours:.2f} hours"
    assert words(opened, "#total-clips dd") == f"{clips:,} 66.7% with text"
    assert words(opened, "#total-speakers dd") == f"{speakers} {unnamed} clips without one"
    [(low,), (high,)] = query(scored, "select sum(duration) from CLIPS group by sample_rate order by sample_rate")
    assert words(opened, "#rates li") == f"16 kHz {low / 3600:.2f} hours 44.1 kHz {high / 60:.1f} min"
    assert words(opened, "#channels bdi") == "Mono Stereo"
    longest = query(scored, "select speaker from CLIPS group by 1 order by sum(duration) desc limit 7")
    assert opened.locator("#speakers bdi").all_inner_texts() == [*(name for (name,) in longest), "14 others"]


def test_every_bar_tells_what_its_condition_keeps(opened, scored):
    table = auricle.Corpus(scored).table(["duration", "text", "dnsmos", "levels"])
    plots = opened.locator("[data-measure] .bars").evaluate_all(
        "plots => plots.map(plot => [...plot.children].map(bar => ({...bar.dataset})))"
    )
    assert len(plots) == 9
    clips = duckdb.from_arrow(table)
    for bars in plots:
        assert 10 <= len(bars) <= 50
        [kept] = clips.aggregate(", ".join(f"count(*) filter ({bar['where']})" for bar in bars)).fetchall()
        assert [bar["result"].split()[1] for bar in bars] == [f"{number:,}" for number in kept]
        [(valued,)] = clips.aggregate(f"count({re.split(' [<>]', bars[0]['where'])[0]})").fetchall()
        assert sum(int(bar["says"].split()[-2].replace(",", "")) for bar in bars) == valued
    assert plots[0][-1]["says"].endswith("and over: 1 clip")  # which must not squeeze the other durations


@pytest.mark.parametrize("where", [None, "duration < 4 or duration > 6 -- not these", "missing"])
def test_a_copied_condition_keeps_what_it_promised(page, tmp_path, where):
    """On and beside the edges, SQL's rounding decides. There are also missing rows, nulls, NaN and a keyword."""
    edges = (np.arange(40) * 2.5e-06).astype(np.float32)
    values = [*np.concatenate([np.nextafter(edges[1:], 0), edges, np.nextafter(edges, 1)]).tolist(), np.nan, None]
    rows = [
        {"order": {"clipped": value, "loudness": value}, "missing": at % 7 == 0, "duration": 1.0 + at % 9}
        for at, value in enumerate(values)
    ]
    corpus = write_corpus(tmp_path / "corpus", rows, {"order": scores("levels", "clipped", "loudness")})
    page.goto(made(corpus, where=where).as_uri())
    promises = page.locator("[data-measure*=order] .bars").evaluate_all(
        """plots => plots.flatMap(plot => [...plot.children].map(() => {
            plot.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight"}));
            return [...plot.parentElement.querySelector(".readout").children].slice(1).map(each => each.textContent);
        }))"""
    )
    assert len(promises) > 60
    counts = ", ".join(f"count(*) filter ({condition})" for condition, _ in promises)
    [kept] = query(corpus, f"select {counts} from CLIPS")
    assert [int(result.split()[1]) for _, result in promises] == list(kept)
    for condition, result in promises[9], promises[-4]:
        assert len(auricle.Corpus(corpus, where=condition)) == int(result.split()[1])


def test_a_click_pins_a_bar(opened):
    figure = opened.locator('[data-measure="dnsmos.overall"]')
    three, four = (figure.locator(f'[data-where="dnsmos.overall >= {cut}"]') for cut in (3, 4))
    for action, cut in (three.click, 3), (four.hover, 3), (four.click, 4), (three.hover, 4), (four.click, 4):
        action()
        assert figure.locator(".readout code").inner_text() == f"dnsmos.overall >= {cut}"
    three.hover()
    assert figure.locator(".readout code").inner_text() == "dnsmos.overall >= 3"
    three.click()
    opened.keyboard.press("Escape")
    four.hover()
    assert figure.locator(".readout code").inner_text() == "dnsmos.overall >= 4"


def test_a_plot_answers_the_pointer_and_the_keys(opened, scored):
    figure = opened.locator('[data-measure="dnsmos.overall"]')
    assert "none for 30 clips" in figure.inner_text()
    figure.locator('[data-where="dnsmos.overall >= 3"]').hover()
    assert figure.locator(".readout code").inner_text() == "dnsmos.overall >= 3"
    assert f"keeps {len(auricle.Corpus(scored, where='dnsmos.overall >= 3')):,} clips" in figure.inner_text()
    figure.locator(".bars").press("ArrowRight")
    assert figure.locator(".readout code").inner_text() == "dnsmos.overall >= 3.1"


@pytest.mark.parametrize(
    ("tag", "order"),
    [("Quietest", "levels.loudness"), ("Loudest", "levels.loudness desc"), ("Longest", "duration desc")],
)
def test_the_worst_clips_are_the_extremes_in_order(opened, scored, tag, order):
    opened.get_by_role("button", name=tag, exact=True).click()
    expected = [name for (name,) in query(scored, f"select id from CLIPS order by {order}, id[6:]::int limit 9")]
    assert shown(opened) in (expected[:7], expected[:8])  # 64 places, shared among ten kinds


def test_no_clip_is_worst_for_being_like_the_rest(opened):
    assert "Most muffled" not in words(opened, ".chips")
    opened.get_by_role("button", name="Most clipped").click()
    assert shown(opened) == ["clip-8"]


def test_typical_clips_are_far_from_every_extreme(opened, scored):
    opened.get_by_role("button", name="Typical").click()
    opened.get_by_role("button", name="Show all 16").click()
    for measure in "duration", "dnsmos.overall", "levels.loudness":
        ranks = dict(query(scored, f"select id, percent_rank() over (order by {measure}) from CLIPS where {measure}"))
        assert all(0.08 < ranks[name] < 0.92 for name in shown(opened) if name in ranks)
    assert len(shown(opened)) == 16


def test_the_table_is_full_and_begins_with_the_silent_clips(page, tmp_path):
    def row(number):
        loudness = -np.inf if number % 10 == 9 else -20 - number / 100
        levels = {"loudness": loudness, "peak": -1, "clipped": 0, "bandwidth": 8000}
        return {"duration": 5 if number % 10 == 9 else 1 + number % 37 / 4, "levels": levels}

    for rows in 40, 120:
        corpus = write_corpus(tmp_path / f"{rows}-rows", map(row, range(rows)), {"levels": LEVELS})
        page.goto(made(corpus).as_uri())
        page.locator("#more").click()
        silent = {f"clip-{number}" for number in range(9, rows, 10)}
        assert len(set(shown(page))) == min(rows, 80)
        assert set(shown(page)[: len(silent)]) == silent
        page.get_by_role("button", name="Silent").click()
        assert set(shown(page)) == silent


def test_the_table_is_sorted_in_a_narrow_window(opened):
    opened.set_viewport_size({"width": 380, "height": 800})
    for _ in "up", "down":
        opened.get_by_title("Sort by duration").click()
    assert shown(opened)[0] == "clip-9"


def test_search_and_same_text_see_through_unicode_spellings(page, tmp_path):
    texts = ["L'été à la Straße", "l\u2019e\u0301te\u0301 a\u0300 la STRASSE", "Ｌ'é\u00adté à\u00a0la\u200b straße"]
    rows = [{"text": text} for text in [*texts, "L'ete a la Strasse", "ΟΔΟΣ " + "far " * 200 + "ﬁnd " + "far " * 200]]
    page.goto(made(write_corpus(tmp_path / "corpus", rows, {})).as_uri())
    assert words(page, "#same-text li bdi") == "clip-0 clip-1 clip-2"
    for wanted, found in ("l\u2019été straße", [0, 1, 2, 3]), ("οδοσ", [4]), ("find", [4]):
        page.get_by_role("searchbox").fill(wanted)
        assert sorted(shown(page)) == [f"clip-{number}" for number in found]


def test_long_names_keep_what_tells_them_apart(page, tmp_path):
    deep = "a long folder name/" * 9
    names = [f"{deep}disc {disc}/{deep}side {side}/{deep}take.wav" for disc in "123" for side in "ABC"]
    rows = [{"id": name + end, "speaker": name, "sha256": name} for name in names for end in ("", "#2")]
    corpus = write_corpus(tmp_path / "corpus", rows, {})
    skips = [json.dumps({"where": name, "reason": "empty", "detail": ""}) + "\n" for name in names]
    (corpus / "skipped.jsonl").write_text("".join(skips))
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(made(corpus).as_uri())
    lists = {"tbody .id": 18, "#same-audio summary bdi": 9, "#skips li bdi": 9, "#voices h3": 9, "#speakers bdi": 8}
    for selector, number in lists.items():
        texts = page.locator(selector).all_text_contents()
        assert len(set(texts)) == number and max(map(len, texts)) < 300
        assert page.locator(selector).evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")


def test_a_press_on_play_counts_after_a_text_was_unfolded(page, tmp_path):
    rows = [source(tmp_path / f"{hertz}.wav", tone(hertz, 5)) | {"text": "so on " * 95} for hertz in (300, 500)]
    page.goto(made(write_corpus(tmp_path / "corpus", rows, {})).as_uri())
    page.set_viewport_size({"width": 700, "height": 3000})
    text = page.locator(".text").first
    folded = text.bounding_box()["height"]
    text.click()
    assert text.bounding_box()["height"] > 2 * folded
    page.get_by_role("button", name="Play").last.click(delay=50)
    assert page.locator("audio").evaluate_all("all => all.map(audio => audio.paused)") == [True, False]


def test_the_table_is_searched_and_sorted(opened):
    assert len(shown(opened)) == 10
    opened.get_by_role("searchbox").fill("  NE\u0301 sentence VOICE-8 clip-8 ")
    assert "clip-8" in shown(opened)
    assert all(name.startswith("clip-8") for name in shown(opened))
    opened.get_by_role("searchbox").fill("<b>(nothing")
    assert not shown(opened)
    assert words(opened, "#shown").startswith("None of the")
    opened.get_by_role("searchbox").fill("")
    opened.locator("#more").click()
    for sign in 1, -1:
        opened.get_by_title("Sort by length(text)").click()
        paces = [float(cell.replace("–", "nan")) for cell in opened.locator("td:last-child:visible").all_inner_texts()]
        assert len(paces) > 50 and np.isnan(paces[-1])
        np.testing.assert_array_equal(paces, sign * np.sort(sign * np.array(paces)))


def test_one_clip_plays_at_a_time_from_where_it_is_clicked(page, tmp_path):
    rows = [source(tmp_path / f"{hertz}.wav", tone(hertz, 20)) for hertz in (300, 500)]
    page.goto(made(write_corpus(tmp_path / "corpus", rows, {"levels": LEVELS})).as_uri())
    first, second = "document.querySelectorAll('audio')[0]", "document.querySelectorAll('audio')[1]"
    page.get_by_role("button", name="Play").first.click()
    page.wait_for_function(f"() => {first}.currentTime > 0")
    assert page.evaluate(f"{first}.duration") == pytest.approx(20, abs=0.1)
    page.locator(".spectrogram").nth(1).click()
    assert page.evaluate(f"{second}.currentTime") > 9.5
    page.wait_for_function(f"() => {first}.paused && {second}.currentTime > 10.2")
    page.get_by_role("searchbox").fill("clip-absent")
    assert page.evaluate(f"{second}.paused")


def test_users_text_is_only_text(page, tmp_path):
    odd = source(tmp_path / "\"><i id='odd'>.wav", tone(440, 1)) | {"id": MARKUP, "speaker": MARKUP[:70]}
    rows = [odd | {"text": MARKUP}, odd | {"text": MARKUP}, odd | {"caption": "<script>", "whole": False}]
    corpus = write_corpus(tmp_path / "<u>corpus", rows, {"mimi": replace(codes(2), checkpoint=MARKUP)})
    skip = {"where": MARKUP, "reason": "<marquee>", "detail": "nul \0 and " + MARKUP, "id": None}
    (corpus / "skipped.jsonl").write_text(json.dumps(skip) + "\n")
    where = "id != '</code><script>alert(3)</script>'"
    page.goto(made(corpus, where=where).as_uri())
    assert sorted(page.locator(".text bdi").all_text_contents()) == ["<script>", MARKUP, MARKUP]
    assert set(shown(page)) == {MARKUP}
    assert page.locator(".id").first.get_attribute("title") == odd["path"]
    assert words(page, "#speakers bdi") == MARKUP[:70]
    assert words(page, "#same-text summary bdi") == words(page, "#same-audio summary bdi") == MARKUP
    assert words(page, "#skips :is(bdi, li span)") == f"<marquee> {MARKUP} nul ␀ and {MARKUP}"
    assert MARKUP in words(page, "#columns")
    assert words(page, "#where code") == where
    assert page.title() == "<u>corpus · auricle report"
    assert page.locator("script").count() == 1
    assert page.locator("u, marquee, #odd, img:not([alt=Spectrogram])").count() == 0


@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 800), ("light", 340)])
def test_nothing_overflows_and_the_colours_follow_the_system(page, tmp_path, scheme, width):
    long = source(tmp_path / "a.wav", tone(440, 1)) | dict.fromkeys(["id", "text", "speaker"], "W" * 500)
    rows = [long | {"dnsmos": dict.fromkeys(DNSMOS.fields, 3), "levels": dict.fromkeys(LEVELS.fields, -20)}] * 2
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=scheme)
    page.goto(made(write_corpus(tmp_path / ("W" * 99), rows, {"dnsmos": DNSMOS, "levels": LEVELS})).as_uri())
    overflowing = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.className)"
    assert page.locator("html, .card").evaluate_all(overflowing) == []
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 64) if scheme == "dark" else (red > 192)


def test_duplicates_are_found_across_shards(page, tmp_path):
    rows = [{"text": f"line {number}", "duration": 2.0} for number in range(30)]
    for number in 3, 14, 25:
        rows[number]["sha256"] = "thrice"
    rows[4] |= {"sha256": "one file", "text": "Good  Morning"}
    rows[20] |= {"sha256": "one file", "text": "good morning ", "start": 2.0}  # another span of it
    rows[5]["text"], rows[6]["text"], rows[7]["text"], rows[8]["text"] = None, None, " ", " "
    page.goto(made(write_corpus(tmp_path / "corpus", rows, {"levels": LEVELS}, shard_rows=10)).as_uri())
    assert words(page, "#same-audio .finding") == "2 repeats in 1 group, 4.0 s in all."
    assert words(page, "#same-audio li bdi") == "clip-3 clip-14 clip-25"
    assert words(page, "#same-text li bdi") == "clip-4 clip-20"


def test_every_duplicate_can_be_listed(tmp_path):
    rows = [{"sha256": f"file {number % 20}", "text": "again" if number < 9 else None} for number in range(41)]
    corpus = write_corpus(tmp_path / "corpus", rows, {}, shard_rows=7)
    listing = tmp_path / "same.jsonl"
    assert "--duplicates duplicates.jsonl" in made(corpus, audio=False).read_text(encoding="utf-8")
    run("report", corpus, "-o", tmp_path / "report.html", "--no-audio", "--duplicates", listing)
    groups = [*(("audio", range(first, 41, 20)) for first in range(20)), ("text", range(9))]
    expected = [{"same": kind, "ids": [f"clip-{number}" for number in numbers]} for kind, numbers in groups]
    assert list(map(json.loads, listing.read_text().splitlines())) == expected
    made(corpus, audio=False, where="id = 'clip-1'", duplicates=listing)
    assert not listing.read_text()
    listing.write_text("my notes")
    for refused, why in (listing, "not as auricle wrote it"), (corpus.with_suffix(".html"), "another file"):
        with pytest.raises(auricle.UsageError, match=why):
            made(corpus, duplicates=refused)
    assert listing.read_text() == "my notes"


def test_codebook_use_has_known_answers(page, tmp_path):
    steps = np.arange(2048)
    frames = np.stack([steps, np.zeros_like(steps), steps % 4 == 0], axis=1)
    rows = [*({"mimi": part, "single": part[:, 0] % 256} for part in np.split(frames, 16)), {}]
    outputs = {"mimi": codes(3), "single": codes(None, 256), "unfilled": codes(2)}
    page.goto(made(write_corpus(tmp_path / "corpus", rows, outputs)).as_uri())
    assert page.locator(".codebooks .bars > *").evaluate_all("bars => bars.map(bar => bar.dataset.says)") == [
        "Codebook 1: 2,048 codes used (100%), perplexity 2,048",
        "Codebook 2: 1 code used (<0.1%), perplexity 1",
        "Codebook 3: 2 codes used (<0.1%), perplexity 2",
        "Codebook 1: 256 codes used (100%), perplexity 256",
    ]


def test_codebook_use_is_sampled_from_all_of_a_large_corpus(tmp_path):
    rows = ({"mimi": np.full((2, 1), number // 1000)} for number in range(8000))
    text = made(write_corpus(tmp_path / "corpus", rows, {"mimi": codes(1, 8)})).read_text(encoding="utf-8")
    assert "8 codes used (100%), perplexity 8" in text
    assert "a sample of 2,400 clips" in text


def test_a_shard_that_lacks_a_new_column_counts_as_unscored(tmp_path):
    rows = [{"mine": {"grade": 1.5}}] * 4
    corpus = write_corpus(tmp_path / "corpus", rows, {"mine": scores("unheard-of", "grade")}, shard_rows=2)
    write_shard(corpus / "data" / "00000.parquet", Contents(), list(auricle.Corpus(corpus))[:2], {})
    assert "From 1.50 to 1.50; none for 2 clips" in made(corpus).read_text(encoding="utf-8")


def test_each_player_holds_its_own_span(tmp_path):
    pitches = [300, 500, 700, 900]
    talk = source(tmp_path / "talk.flac", np.concatenate([tone(hertz, 2, 44_100) for hertz in pitches]), 44_100)
    rows = [talk | {"id": f"{pitches[at]}-hertz", "start": 2.0 * at, "duration": 2.0} for at in (2, 0, 3, 1)]
    path = made(write_corpus(tmp_path / "corpus", rows, {"levels": LEVELS}))
    named = [int(hertz) for hertz in re.findall(r">(\d+)-hertz<", path.read_text(encoding="utf-8"))]
    assert sorted(named) == pitches
    assert [pitch(*sound) for sound in sounds(path)] == pytest.approx(named, abs=2)
    assert [samples.std() for samples, _ in sounds(path)] == pytest.approx([0.3 / 2**0.5] * 4, rel=0.1)


def test_the_page_is_made_when_sources_are_gone_or_changed(tmp_path):
    rows = [source(tmp_path / f"{hertz}.wav", tone(hertz, 1)) for hertz in (300, 500, 700, 900)]
    (tmp_path / "300.wav").unlink()
    source(tmp_path / "500.wav", tone(2000, 1))
    (tmp_path / "700.wav").write_text("no longer audio")
    done = run("report", write_corpus(tmp_path / "corpus", rows, {"levels": LEVELS}), "-o", tmp_path / "report.html")
    assert "1 clip on the page cannot be played: source gone" in done.stderr
    assert [round(pitch(*sound), -1) for sound in sounds(tmp_path / "report.html")] == [900]
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Source gone" in text and "Source changed" in text


def test_a_cleaned_corpus_is_heard_cleaned(shared, stand_in, tmp_path):
    noisy, _ = soundfile.read(shared / "audio" / "noisy" / "noisy" / "p232_052.flac")
    cleaner = auricle.load("metricgan-plus", stand_in("metricgan-plus"))
    rows = [source(tmp_path / "noisy.wav", noisy)]
    corpus = write_corpus(tmp_path / "corpus", rows, {"levels": LEVELS}, denoise=DenoiseStep.of(cleaner))
    [(heard, _)] = sounds(made(corpus))
    cleaned = auricle.clean(tmp_path / "noisy.wav", cleaner).samples[:, 0]
    assert np.std(heard - cleaned) < np.std(heard - noisy) / 2


def test_files_whose_names_are_not_utf8_are_heard(tmp_path):
    (tmp_path / "talks").mkdir()
    for hertz in 300, 500:
        with open(tmp_path / "talks" / f"caf\udce9-{hertz}.wav", "wb") as file:
            soundfile.write(file, tone(hertz, 1), 16_000, format="WAV")
    auricle.encode(tmp_path / "talks", tmp_path / "\udce9", to=["levels"], threads=1)
    path = made(tmp_path / "\udce9")
    assert sorted(round(pitch(*sound), -1) for sound in sounds(path)) == [300, 500]
    assert r"talks/caf\xe9-300.wav" in path.read_text(encoding="utf-8")


def test_without_its_cleaning_model_the_page_says_so_and_plays_the_source(tmp_path, caplog):
    cleaner = DenoiseStep("metricgan-plus", str(tmp_path / "moved"), None, "f32", {})
    rows = [source(tmp_path / "a.wav", tone(440, 1))]
    path = made(write_corpus(tmp_path / "corpus", rows, {"levels": LEVELS}, denoise=cleaner))
    assert "not cleaned" in caplog.text
    assert "without the cleaning" in path.read_text(encoding="utf-8")
    assert len(sounds(path)) == 1


def test_no_audio_leaves_all_sound_out(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [source(tmp_path / "a.wav", tone(440, 1))], {"levels": LEVELS})
    run("report", corpus, "-o", tmp_path / "report.html", "--no-audio")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "clip-0" in text and ";base64," not in text


@pytest.mark.parametrize("rate", [1000, 8000, 22_050, 192_000])
@pytest.mark.parametrize("frames", [1, 5000])
def test_any_clip_has_a_sound_and_a_picture(rate, frames):
    samples = 9 * noise(frames / rate, rate)[:, 0]
    heard, heard_rate = soundfile.read(io.BytesIO(mp3(samples, rate)))
    assert len(heard) / heard_rate == pytest.approx(frames / rate, abs=0.08)
    assert brightness(spectrogram(samples, rate)).max() > 200
    assert brightness(spectrogram(0 * samples, rate)).max() < 30


def test_the_spectrogram_shows_time_and_pitch_where_they_belong():
    import librosa

    picture = brightness(spectrogram(np.concatenate([tone(500, 1), tone(4000, 1), tone(0, 2)]), 16_000))
    height, width = picture.shape
    centres = librosa.mel_frequencies(height + 2, fmax=8000)[1:-1][::-1]
    assert centres[picture[:, [width // 8, 3 * width // 8]].argmax(axis=0)] == pytest.approx([500, 4000], rel=0.08)
    assert picture[:, 5 * width // 8 :].max() < 30


def test_the_fullest_page_is_under_10_mb(tmp_path):
    """Nothing on it grows with the rows, so this holds for a million. Noise and quotation marks take the most room."""
    random, quotes = np.random.default_rng(0), '"' * 2000
    hiss = source(tmp_path / "hiss.wav", noise(31, 24_000), 24_000)

    def row(number):
        labels = dict.fromkeys(["id", "text"], f"{quotes}{number // 6}{quotes}") | {"speaker": f"{quotes}{number}"}
        labels["asr"] = {"text": quotes, "cer": 1.0, "agrees": False}
        scored = {"dnsmos": DNSMOS.fields, "levels": LEVELS.fields}
        values = {column: {field: random.random() for field in fields} for column, fields in scored.items()}
        return hiss | labels | values | {"duration": 30 + number // 6 / 100, "mimi": random.integers(9, size=(1, 32))}

    outputs = {"dnsmos": DNSMOS, "levels": LEVELS, "mimi": codes(32)}
    corpus = write_corpus(tmp_path / "corpus", map(row, range(80)), outputs, transcribe=TranscribeStep(*"abcd"))
    skips = [{"where": quotes, "reason": f"reason {number % 25}", "detail": quotes} for number in range(500)]
    (corpus / "skipped.jsonl").write_text("".join(json.dumps(skip) + "\n" for skip in skips))
    reported = report(corpus, tmp_path / "report.html")
    assert reported.playable == 80
    assert 6e6 < reported.size == reported.path.stat().st_size < 10e6


def test_where_narrows_the_whole_page(scored, tmp_path):
    where = "dnsmos.overall >= 3 and duration < 10"
    reported = report(scored, tmp_path / "kept.html", where=where)
    kept = query(scored, f"select id, duration from CLIPS where {where}")
    assert (reported.rows, reported.hours) == (len(kept), pytest.approx(sum(seconds for _, seconds in kept) / 3600))
    text = html.unescape(reported.path.read_text(encoding="utf-8"))
    named = set(re.findall(r"clip-\d+", text))
    assert len(named) > 50 and named <= {name for name, _ in kept}
    assert where in text


def test_the_same_corpus_gives_the_same_page_in_another_process(scored, tmp_path):
    run("report", scored, "-o", tmp_path / "again.html", "--threads", 1)
    assert (tmp_path / "again.html").read_bytes() == scored.with_suffix(".html").read_bytes()


def test_only_an_earlier_report_is_overwritten(scored, tmp_path):
    out = tmp_path / "report.html"
    report(scored, out)
    assert report(scored, out, where="duration < 2").size == out.stat().st_size
    out.write_text("my notes")
    with pytest.raises(auricle.UsageError, match="not as auricle wrote it"):
        report(scored, out)
    assert out.read_text() == "my notes"


def test_a_wrong_call_writes_nothing(scored, tmp_path):
    with pytest.raises(auricle.UsageError, match="is not a corpus"):
        report(tmp_path, tmp_path / "report.html")
    with pytest.raises(auricle.UsageError, match="cannot evaluate"):
        report(scored, tmp_path / "report.html", where="quality > 3")
    with pytest.raises(auricle.AuricleError, match="no row"):
        report(scored, tmp_path / "report.html", where="duration < 0")
    assert not list(tmp_path.iterdir())


def test_a_corpus_of_only_skips_shows_them_however_their_file_was_saved(page, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [], {"levels": LEVELS})
    reasons = ["empty", *["cut short"] * 12]
    lines = [json.dumps({"where": f"{at}.wav", "reason": why, "detail": "so"}) for at, why in enumerate(reasons)]
    (corpus / "skipped.jsonl").write_text("\r\n\r\n".join(lines), encoding="utf-8-sig")
    page.goto(made(corpus).as_uri())
    assert words(page, "#skips summary > :is(bdi, b)") == "cut short 12 empty 1"
    assert "10.wav so and 2 more" in words(page, "#skips li")
    (corpus / "skipped.jsonl").write_text(f"{lines[0]}\n[1]\n")
    with pytest.raises(auricle.AuricleError, match=r"skipped\.jsonl:2 is not a skip"):
        made(corpus)
