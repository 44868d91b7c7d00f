"""The `auricle serve` command."""

from dataclasses import fields
from typing import Any

import click

from auricle.cli.options import OptionalValues, optional_value
from auricle.cli.speech_options import model_options
from auricle.extras import require_extra
from auricle.server.limits import DEFAULT_MAX_REQUESTS


@click.command("serve", cls=OptionalValues)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs an API key.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option("--api-key", envvar="AURICLE_API_KEY", show_envvar=True, metavar="KEY", help="The clients' bearer token.")
@click.option("--default-voice", metavar="NAME_OR_RECORDING", help="For OpenAI's voice names, unless saved as voices.")
@click.option(
    "--max-requests",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_REQUESTS,
    show_default=True,
    metavar="N",
    help="Requests under way at once. More are refused with 429.",
)
@click.option("--allow-origin", "origins", multiple=True, metavar="ORIGIN", help="Let in this site's pages. Repeats.")
@click.option("--only", type=click.Choice(["speech", "transcription"]), help="Serve one of the two APIs.")
@optional_value("--transcribe", "NAME[=CHECKPOINT]", "Load the recogniser at the start: parakeet, or whisper.")
@click.option("--fallback", metavar="CHECKPOINT", help="The Whisper for languages that Parakeet lacks.")
@optional_value("--diarize", "CHECKPOINT", "Load what tells speakers apart at the start. CHECKPOINT is a CAM++.")
@model_options
def command(host: str, port: int, api_key: str | None, origins: tuple[str, ...], **options: Any) -> None:
    """Serve OpenAI's speech and transcription APIs, and a page to try them.

    The recogniser is downloaded and loaded at its first use, unless an option asks for it at the start.

    \b
    Examples:
      auricle serve --default-voice ann
      curl localhost:8000/v1/audio/speech --json '{"input": "Hello.", "voice": "ann"}' -o hello.mp3
      curl localhost:8000/v1/audio/transcriptions -F file=@hello.mp3
    """
    require_extra("serve")
    from auricle.server.access import Access
    from auricle.server.main import ServeOptions, serve

    offered = ServeOptions(**{field.name: options.pop(field.name) for field in fields(ServeOptions)})
    serve(host, port, Access(api_key, origins), offered, **options)
