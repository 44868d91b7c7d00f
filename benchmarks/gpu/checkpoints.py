"""Checkpoints with seeded weights, in the published sizes or, if `small`, in the least that each model takes."""

import json
import re
from types import SimpleNamespace

import onnx
import sentencepiece
import small_same
import torch
import transformers
from safetensors.torch import save_file

from auricle.models.glm.speaker import network as campplus
from auricle.models.metricgan import network as metricgan
from auricle.models.moss_codec import sizes as codec_sizes
from auricle.models.moss_tts import sizes as tts_sizes
from auricle.models.pyannote import network as pyannote

_NEAR_ONE = ("weight", "running_var", "cluster_usage", "slope")  # of vectors


def seeded(shapes):
    """Tensors by name, scaled so that a layer keeps the size of its input."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, shape in shapes.items():
        values = torch.empty(shape).uniform_(-(3**0.5), 3**0.5, generator=generator)
        is_matrix = values.ndim > 1
        tensors[name] = values.div_(values[0].numel() ** 0.5) if is_matrix else values / 10 + name.endswith(_NEAR_ONE)
    return tensors


def _shapes(make, *arguments, prefix=""):
    with torch.device("meta"):
        return {prefix + name: tensor.shape for name, tensor in make(*arguments).state_dict().items()}


def _write(folder, config, tensors):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(tensors, folder / "model.safetensors")
    return folder


def _write_onnx(path, tensors, nodes=()):
    stored = [onnx.numpy_helper.from_array(tensor.numpy(), name) for name, tensor in tensors.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, path.stem, [], [], stored)), path)
    return path


def mimi(folder, small):
    config = transformers.MimiConfig(**{"num_quantizers": 2, "codebook_size": 128} if small else {})
    nested = _shapes(transformers.MimiModel, config)  # in two halves, which the published file does not have
    shapes = {re.sub(r"^(en|de)coder\.(?!layers)", "", name): shape for name, shape in nested.items()}
    shapes = {name.replace("_seanet", ""): shape for name, shape in shapes.items()}
    return _write(folder, config.to_dict(), seeded(shapes))


def _whisper_config(width, heads, layers, **more):
    sizes = {"attention_heads": heads, "layers": layers, "ffn_dim": 4 * width}
    halves = {f"{half}_{name}": size for half in ("encoder", "decoder") for name, size in sizes.items()}
    return transformers.WhisperConfig(d_model=width, **halves, **more)


def whisper(folder, small):
    """whisper-small. Seeded weights never end a transcript, so it has few positions."""
    special = ["endoftext", "startoftranscript", "en", "transcribe", "startofprev", "nospeech", "notimestamps"]
    sizes, words, positions = ((32, 2, 2), 100, 6) if small else ((768, 12, 12), 50_257, 40)
    tokens = {f"{name}_token_id": words for name in ("pad", "bos", "eos", "decoder_start")}
    tokens["begin_suppress_tokens"] = [words]
    config = _whisper_config(*sizes, vocab_size=words + len(special), max_target_positions=positions, **tokens)
    added = [{"content": f"<|{name}|>", "id": words + index} for index, name in enumerate(special)]
    vocabulary = {f"Ġw{token}": token for token in range(words)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}, "added_tokens": added}))
    return _write(folder, config.to_dict(), seeded(_shapes(transformers.WhisperModel, config)))


def glm_tokens(folder, small):
    width, heads, layers, codes = (32, 2, 2, 128) if small else (1280, 20, 16, 32_768)
    config = _whisper_config(width, heads, layers, num_mel_bins=128)
    shapes = _shapes(transformers.models.whisper.modeling_whisper.WhisperEncoder, config, prefix="model.encoder.")
    own = {"quantize_position": layers, "quantize_vocab_size": codes, "quantize_causal_block_size": 200}
    tensors = seeded(shapes | {"model.encoder.codebook.weight": (codes, width)})
    _write(folder / "speech_tokenizer", config.to_dict() | own, tensors)
    return folder


def parakeet(folder, small):
    width, inner, layers, heads, channels, predictor = (32, 64, 2, 2, 4, 32) if small else (1024, 4096, 24, 8, 256, 640)
    encoder = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "num_mel_bins": 128}
    encoder |= {"num_attention_heads": heads, "num_key_value_heads": heads, "subsampling_conv_channels": channels}
    encoder |= {"attention_bias": False, "convolution_bias": False, "scale_input": False}
    blank = 20 if small else 8192
    config = transformers.ParakeetTDTConfig(
        encoder_config=encoder, vocab_size=blank + 1, blank_token_id=blank, decoder_hidden_size=predictor
    )
    tensors = seeded(_shapes(transformers.ParakeetForTDT, config))
    tensors["joint.head.bias"][-2] += 10  # a token for each three frames, as in speech
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {f"▁w{n}": n for n in range(blank)}}}))
    return _write(folder, config.to_dict(), tensors)


def same_s(folder, small):
    return small_same.write("same-s", folder, sizes=None if small else (768, 64, 6))


def same_l(folder, small):
    return small_same.write("same-l", folder, sizes=None if small else (1536, 64, 12))


def moss_codec(folder, small):
    width, shapes, config = codec_sizes.WIDTH, {}, {}
    layer = {"self_attn.in_proj.weight": (3 * width, width), "self_attn.out_proj.weight": (width, width)}
    layer |= {"ffn.0.weight": (4 * width, width), "ffn.2.weight": (width, 4 * width)}
    layer |= {name: (width,) for n in (1, 2) for name in (f"norm{n}.weight", f"norm{n}.bias", f"layer_scale_{n}.scale")}
    for side, stages in codec_sizes.STAGES.items():
        for index, stage in enumerate(stages):
            own = {"input_proj.weight": (width, stage.inputs), "output_proj.weight": (stage.outputs, width)}
            own |= {f"transformer.layers.{n}.{name}": layer[name] for n in range(stage.layers) for name in layer}
            shapes |= {f"{side}.{2 * index + 1}.{name}": shape for name, shape in own.items()}
            seconds = stage.window * codec_sizes.FRAME / (stage.steps * codec_sizes.RATE)
            sizes = {"num_layers": stage.layers, "num_heads": codec_sizes.HEADS, "context_duration": seconds}
            config.setdefault(f"{side}_kwargs", []).append({"module_type": "Transformer", **sizes})
    projections = {"input_proj": (512, 768), "output_proj": (768, 512)}
    for book in range(codec_sizes.CODEBOOKS):
        projections |= {f"quantizers.{book}.in_proj": (8, 512), f"quantizers.{book}.out_proj": (512, 8)}
        shapes[f"quantizer.quantizers.{book}.codebook.weight"] = (codec_sizes.CODEBOOK_SIZE, 8)
    for name, (outputs, inputs) in projections.items():
        stem = f"quantizer.{name}.parametrizations.weight.original"
        shapes |= {f"{stem}0": (outputs, 1, 1), f"{stem}1": (outputs, inputs, 1), f"quantizer.{name}.bias": (outputs,)}
    return _write(folder, config, seeded(shapes))


def moss_tts(folder, small):
    width = tts_sizes.WIDTH
    layer = {"ln_1": (width,), "attn.c_attn": (3 * width, width), "attn.c_proj": (width, width)}
    layer |= {"ln_2": (width,), "mlp.fc_in": (4 * width, width), "mlp.fc_out": (width, 4 * width)}
    blocks = [*(f"transformer.h.{index}" for index in range(tts_sizes.LAYERS)), "local_transformer.h.0"]
    parts = {f"{block}.{name}": shape for block in blocks for name, shape in layer.items()}
    parts |= {"transformer.ln_f": (width,), "local_transformer.ln_f": (width,)}
    shapes = {f"{name}.weight": shape for name, shape in parts.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in parts.items()}
    shapes["transformer.wte.weight"] = (tts_sizes.VOCABULARY, width)
    for book in range(codec_sizes.CODEBOOKS):
        shapes[f"audio_embeddings.{book}.weight"] = (codec_sizes.CODEBOOK_SIZE, width)
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["The ferry leaves at noon."]), model_writer=file, model_type="char", minloglevel=2
        )
    return _write(folder, {"model_type": "moss_tts_nano"}, seeded(shapes))


def metricgan_plus(folder, small):
    torch.save(seeded(_shapes(metricgan.Upstream)), folder / "enhance_model.ckpt")
    return folder


def segmentation(folder, small):
    return _write_onnx(folder / "segmentation.onnx", seeded(_shapes(pyannote.Upstream)))


def cam_plus_plus(folder, small):
    """An ONNX file with the nodes that the network asks for."""
    nodes, shapes = [], {}

    def take(operator, *own):
        parts = ["weight", "bias", "running_mean", "running_var"]
        names = [f"{len(nodes)}.{part}" for part in parts[: len(own)]]
        nodes.append(onnx.helper.make_node(operator, ["x", *names], [f"y{len(nodes)}"]))
        shapes.update(zip(names, own, strict=True))
        return [torch.ones(shape).numpy() for shape in own]

    for half in campplus.Head, campplus.Body:
        half(SimpleNamespace(take=take))
    return _write_onnx(folder / "campplus.onnx", seeded(shapes), nodes)
