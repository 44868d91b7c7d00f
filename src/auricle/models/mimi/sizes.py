"""Mimi's published sizes."""

import math

RATE = 24_000
STRIDES = (4, 5, 6, 8)
STEP = math.prod(STRIDES)  # 960 samples for each transformer step; two steps make a frame
WIDTH, HEADS, LAYERS = 512, 8, 8
WINDOW = 250  # steps that attention sees: 10 s
