import logging
import signal
from contextlib import suppress
from typing import Any

import click

from auricle.cli.speak import model_options
from auricle.speech.server.limits import USUAL_MAX_REQUESTS

log = logging.getLogger(__name__)


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but a loopback address needs an API key.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True, help="0 takes a free one.")
@click.option(
    "--api-key",
    envvar="AURICLE_API_KEY",
    show_envvar=True,
    metavar="KEY",
    help="What clients must send as their token.",
)
@click.option("--default-voice", metavar="NAME_OR_RECORDING", help="For OpenAI's voice names, unless saved as voices.")
@click.option(
    "--max-requests",
    type=click.IntRange(min=1),
    default=USUAL_MAX_REQUESTS,
    show_default=True,
    metavar="N",
    help="Requests under way at once. More are refused with 429.",
)
@click.option("--allow-origin", "origins", multiple=True, metavar="ORIGIN", help="Let in this site's pages. Repeats.")
@model_options
def command(
    host: str,
    port: int,
    api_key: str | None,
    default_voice: str | None,
    max_requests: int,
    origins: tuple[str, ...],
    **loading: Any,
) -> None:
    """Serve OpenAI's speech API, and a page to try it.

    \b
    Examples:
      auricle serve --default-voice ann
      curl localhost:8000/v1/audio/speech --json '{"input": "Hello.", "voice": "ann"}' -o hello.mp3
    """
    from auricle.runtime import memory
    from auricle.speech.server import require_extra
    from auricle.speech.server.access import Access

    access = Access(api_key, origins)
    require_extra()

    from auricle.speech.server.listening import bind, create_server, url_of

    with bind(host, port, access) as listener:
        from auricle.speech.server.app import create_app, warm_up
        from auricle.speech.tts import TTS

        memory.return_large_blocks(1 << 20)  # or finished decoders' state is kept: 400 MB after 1,000 requests
        log.info("Loading the model")
        tts = TTS(**loading)
        voice = None if default_voice is None else tts.voice(default_voice)
        warm_up(tts, voice)
        server = create_server(create_app(tts, access, voice, max_requests))
        memory.settle()
        # uvicorn finishes what is under way, then raises the signal again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            listener.listen()
            click.echo(f"Serving on {url_of(listener)}")
            server.run([listener])
