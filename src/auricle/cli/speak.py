import sys
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from auricle.cli.options import Command, runtime_options
from auricle.errors import UsageError
from auricle.runtime.choices import WEIGHT_TYPES
from auricle.speech.options import MAX_TEXT, USUAL_MAX_TOKENS, Options

if TYPE_CHECKING:
    from auricle.audio.arrays import Floats
    from auricle.speech.stream import Stream

_SWITCHES = {"do_sample": "--sample/--greedy", "normalize": "--normalize/--no-normalize"}

codec_option = click.option("--codec", metavar="CHECKPOINT", help="Default: MOSS-Audio-Tokenizer-Nano, from the hub.")


def model_options(command: Command) -> Command:
    """The arguments of `TTS`, under their names."""
    command = runtime_options(command)
    for part, what in ("local-frame-", "the local network"), ("global-", "the global network"), ("", "both networks"):
        kinds = click.Choice(WEIGHT_TYPES)
        command = click.option(f"--{part}weight-type", type=kinds, help=f"How to store the weights of {what}.")(command)
    model = click.option("--model", "checkpoint", metavar="CHECKPOINT", help="Default: MOSS-TTS-Nano, from the hub.")
    return model(codec_option(command))


def _generation_options(command: Command) -> Command:
    for option in reversed(fields(Options)):
        flag = _SWITCHES.get(option.name, "--" + option.name.replace("_", "-"))
        kind, help = option.metadata["kind"], option.metadata["help"]
        command = click.option(flag, option.name, type=kind, default=option.default, show_default=True, help=help)(
            command
        )
    return command


@click.command("speak")
@click.argument("text", required=False)
@click.option(
    "-o", "--output", "out", metavar="OUT", required=True, help="A .wav, .flac, .mp3 or .opus file; - is WAV to stdout."
)
@click.option("--file", type=click.Path(allow_dash=True, dir_okay=False), help="Read the text from a UTF-8 file.")
@click.option("--voice", metavar="NAME_OR_RECORDING", help="A saved voice, or a recording of one.")
@click.option("--continue", "go_on", is_flag=True, help="Speak on from the voice's recording, using its saved text.")
@click.option("--timings", is_flag=True, help="Print the time of each stage to stderr.")
@_generation_options
@model_options
def command(
    text: str | None, out: str, file: str | None, voice: str | None, go_on: bool, timings: bool, **loading: Any
) -> None:
    """Speak a text, given here, in a --file or on stdin.

    \b
    Examples:
      auricle speak "The ferry leaves at noon." -o ferry.wav --voice me.wav
      auricle speak --file story.txt -o story.opus --voice ann --seed 7
      echo "Hello." | auricle speak -o - --voice ann | ffplay -nodisp -autoexit -
    """
    from auricle.audio.write import check_ours, check_output, check_room, stream_wav, write_audio
    from auricle.models.moss_codec.sizes import CHANNELS, FRAME, RATE
    from auricle.speech.tts import TTS

    options = asdict(Options(**{option.name: loading.pop(option.name) for option in fields(Options)}))
    target = Path(out).expanduser()
    if out != "-":
        check_output(target)
        check_ours(target)
    elif sys.stdout.isatty():
        raise UsageError("-o - writes sound to stdout: pipe it to a player")
    if go_on and voice is None:
        raise UsageError("--continue needs a --voice")
    text = _text(text, file)
    tts = TTS(**loading)
    chosen = None if voice is None else tts.voice(voice)
    if go_on and chosen and options["reference_text"] is None:
        if chosen.text is None:
            raise UsageError("--continue needs what the recording says: give --reference-text, or save it with --text")
        options["reference_text"] = chosen.text

    frames = 0

    def blocks(stream: "Stream") -> "Iterable[Floats]":
        nonlocal frames
        for audio in stream:
            frames += audio.frames
            yield audio.samples

    with (tts.stream if out == "-" else tts.recite)(text, chosen, **options) as stream:
        if out == "-":
            stream_wav(sys.stdout.buffer, blocks(stream), RATE, CHANNELS)
        else:
            check_room(target, len(stream.texts) * (options["max_tokens"] or USUAL_MAX_TOKENS) * FRAME, CHANNELS)
            write_audio(target, blocks(stream), RATE, CHANNELS, signed=True)
            click.echo(f"{click.format_filename(out)}: {frames / RATE:.1f} s, seed {stream.seed}")
    if timings:
        lines = [f"{name.replace('_', ' '):12}{seconds:7.3f} s" for name, seconds in asdict(stream.timings).items()]
        lines.append(f"{'speed':12}{frames / RATE / (stream.timings.total - stream.timings.load):7.1f}x real time")
        lines.append(f"{'seed':12}  {stream.seed}")
        click.echo("\n".join(lines + [f"{name:12}  {how}" for name, how in tts.precisions.items()]), err=True)


def _text(text: str | None, file: str | None) -> str:
    if text is not None and file is not None:
        raise UsageError("give the text or --file, not both")
    if text not in (None, "-"):
        return str(text)
    if text is None and file is None and sys.stdin.isatty():
        raise UsageError("give the text as an argument, with --file, or on stdin")
    name = "the text on stdin" if file in (None, "-") else file
    try:
        with click.open_file(file or "-", encoding="utf-8-sig") as source:
            text = source.read(MAX_TEXT + 1)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    if "\0" in text:
        raise UsageError(f"{name} is not UTF-8 text: save it as UTF-8")
    return text
