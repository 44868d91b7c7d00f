"""ONNX exports for the peers. Each module's `write(checkpoint, folder)` makes the files of one model.

Mimi, Whisper's encoder and Parakeet are exported from transformers. The other upstreams are not packages, so their
published computation is written out here in plain torch. None of these networks uses auricle's code.
"""
