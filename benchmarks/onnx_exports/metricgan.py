"""MetricGAN+'s mask network, as SpeechBrain defines it."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.onnx_exports.files import export

BINS = 257


class Masker(nn.Module):
    """Log magnitudes [frames, 257] to their gains."""

    def __init__(self):
        super().__init__()
        self.blstm = nn.ModuleDict({"rnn": nn.LSTM(BINS, 200, num_layers=2, bidirectional=True)})
        self.linear1, self.linear2 = nn.Linear(400, 300), nn.Linear(300, BINS)
        self.Learnable_sigmoid = nn.ParameterDict({"slope": nn.Parameter(torch.empty(BINS))})

    def forward(self, features):
        hidden = F.leaky_relu(self.linear1(self.blstm["rnn"](features[:, None])[0][:, 0]), 0.3)
        return 1.2 * torch.sigmoid(self.Learnable_sigmoid["slope"] * self.linear2(hidden))


def write(checkpoint, folder):
    masker = Masker()
    masker.load_state_dict(torch.load(Path(checkpoint, "enhance_model.ckpt"), weights_only=True))
    export(masker, {"features": torch.zeros(5, BINS)}, {"features": [0]}, folder / "masker.onnx")
