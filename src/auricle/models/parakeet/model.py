"""Parakeet as a speech recogniser: its config, its precision, and windows through its networks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from auricle.audio.arrays import Floats
from auricle.errors import AuricleError, UsageError
from auricle.models.check import voice_like
from auricle.models.parakeet.decoding import GreedyDecoder, Token
from auricle.models.parakeet.features import MIN_SAMPLES, log_mel
from auricle.models.parakeet.sizes import DURATIONS, FRAME_SECONDS, MAX_FRAMES, RATE, SUBSAMPLING
from auricle.models.parakeet.words import group_words, read_pieces
from auricle.models.recognizer import Hypothesis, Recognizer
from auricle.models.windows import even_spans
from auricle.runtime.checkpoints.checkpoint import Checkpoint
from auricle.runtime.device_arrays import concatenate, to_host
from auricle.runtime.network import Network, pipeline
from auricle.runtime.parallel.cores import parallel_map
from auricle.runtime.parallel.memory import trim_heap
from auricle.runtime.precision import faster_candidates, fastest_passing, snr_db
from auricle.runtime.settings import Settings

LANGUAGES = frozenset("bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk".split())  # noqa: SIM905

# The encoder is converted and loaded in stages, side by side. Each has its own buffers, so they are few.
_STAGE_BLOCKS = 8
_CHUNK = 16 * SUBSAMPLING  # mel frames subsampled at a time: the first convolution makes 32 kB of each
_GPU_CHUNK = 512 * SUBSAMPLING
_GPU_BATCH_SECONDS = 600.0  # there a step of decoding costs the same for any number of windows
_LARGE_WINDOW = 10 * RATE
_WITHOUT_VNNI = "asymmetric"  # the inputs of its linear layers are lopsided, and lose 2 to 6 dB less this way
_MIN_SNR_DB = 10.0  # of the encoder's output on the trial sound. It tells a faulty kernel: rounding leaves over 15.
_ASSUMED = {"durations": list(range(DURATIONS)), "hidden_act": "relu"}
_ASSUMED_OF_ENCODER = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "scale_input": False,
    "subsampling_factor": SUBSAMPLING,
    "subsampling_conv_stride": 2,
}
_ENCODER_SIZES = {
    "layers": "num_hidden_layers",
    "mels": "num_mel_bins",
    "channels": "subsampling_conv_channels",
    "width": "hidden_size",
    "inner": "intermediate_size",
    "heads": "num_attention_heads",
    "kernel": "conv_kernel_size",
}


class Parakeet(Recognizer):
    """Parakeet TDT, in transformers' format. It cannot be told the language, and does not report it."""

    languages = LANGUAGES
    min_confidence = 0.85
    batch_seconds = 15.0  # only decoding gains from a batch, and small ones keep all cores busy to the end

    def __init__(self, name: str, checkpoint: Checkpoint, settings: Settings) -> None:
        if settings.precision == "int8" and not settings.weight_type and not settings.uses_torch:
            settings = next(each for each in faster_candidates(settings, _WITHOUT_VNNI) if each.precision == "int8")
        super().__init__(name, checkpoint, settings)
        config = checkpoint.config("config.json")
        if config.get("model_type") != "parakeet_tdt":
            raise AuricleError(
                f"{checkpoint.source} is not Parakeet TDT: its model_type is {config.get('model_type')!r}"
            )
        try:
            sizes = {size: config["encoder_config"][key] for size, key in _ENCODER_SIZES.items()}
            vocabulary, width, layers = (
                config[key] for key in ("vocab_size", "decoder_hidden_size", "num_decoder_layers")
            )
        except KeyError as error:
            raise AuricleError(f"the config.json of {checkpoint.source} has no {error}") from None
        checkpoint.check_config(config, _ASSUMED | {"blank_token_id": vocabulary - 1}, "Parakeet TDT")
        checkpoint.check_config(config["encoder_config"], _ASSUMED_OF_ENCODER, "Parakeet TDT")
        self.weights = checkpoint.weights()
        self._mels = sizes["mels"]
        if settings.on_gpu:
            self.batch_seconds = _GPU_BATCH_SECONDS
        self._pieces = read_pieces(checkpoint, vocabulary - 1)
        varied = replace(settings, varied_shapes=True)
        subsampling = self.network("subsampling", mels=self._mels, channels=sizes["channels"]).recipe
        self._subsampling = Network(subsampling, replace(varied, precision="f32", weight_type=None))
        self._stages = [
            Network(self.network("encoder", first=first, stop=stop, decoder_width=width, **sizes).recipe, varied)
            for first, stop in even_spans(sizes["layers"], _STAGE_BLOCKS)
        ]
        step = self.network("decoder", vocabulary=vocabulary, width=width, layers=layers)
        if settings.stored_as != "f32":  # a step is bound by reading its weights, so only they are rounded
            step = Network(step.recipe, replace(settings, precision="f32", weight_type="q8_0"))
        self._decode = GreedyDecoder(step, vocabulary - 1, layers, config.get("max_symbols_per_step", 10))

    def recognize(self, windows: Sequence[Floats], language: str | None = None) -> list[Hypothesis]:
        return [
            Hypothesis(group_words(tokens, self._pieces, len(window) / RATE))
            for window, tokens in zip(windows, self.greedy_tokens(windows), strict=True)
        ]

    def greedy_tokens(self, windows: Sequence[Floats]) -> list[list[Token]]:
        """Each window is encoded alone, so that no result depends on its batch. They are decoded together."""
        if (longest := max(map(len, windows), default=0) / RATE) > MAX_FRAMES * FRAME_SECONDS:
            raise UsageError(
                f"Parakeet takes windows of up to {int(MAX_FRAMES * FRAME_SECONDS)} s, not {longest:.2f} s"
            )
        usable = [window for window in windows if len(window) >= MIN_SAMPLES]
        with pipeline([self._subsampling, *self._stages, self._decode.network], lone=len(usable) == 1):
            encoded = list(parallel_map(self.encode_window, usable, self.settings.calls_at_once))
            decoded = iter(self._decode(encoded) if encoded else [])
        return [next(decoded) if len(window) >= MIN_SAMPLES else [] for window in windows]

    def encode_window(self, window: Floats) -> Floats:
        """The encoder's output [frames, width], as the decoder takes it."""
        features, size = log_mel(window, self._mels), _GPU_CHUNK if self.settings.on_gpu else _CHUNK
        # A frame sees 7 mel frames back, so each chunk but the first begins a frame early, and drops that frame.
        chunks = (features[max(0, at - SUBSAMPLING) : at + size] for at in range(0, len(features), size))
        x = concatenate([self._subsampling.on_device(chunk)[0][bool(index) :] for index, chunk in enumerate(chunks)])
        for stage in self._stages:
            (x,) = stage.on_device(x)
        if len(window) > _LARGE_WINDOW:
            trim_heap()  # a window longer than any before makes each stage outgrow its buffers, and free the old ones
        return to_host(x)

    def fastest_settings(self) -> Settings:
        """8-bit products, or bf16 on a GPU, once a trial has shown that this machine computes them properly."""
        assert self.checkpoint
        exact, trial = self.settings, partial(_trial_output, self.checkpoint)
        candidates = faster_candidates(exact, _WITHOUT_VNNI)
        recipes = [stage.recipe for stage in self._stages]
        return fastest_passing(
            exact, candidates, recipes, trial, lambda settings, truth: snr_db(truth, trial(settings)) >= _MIN_SNR_DB
        )


def _trial_output(checkpoint: Checkpoint, settings: Settings) -> Floats:
    return Parakeet("parakeet", checkpoint, settings).encode_window(voice_like(4, RATE).samples[:, 0])
