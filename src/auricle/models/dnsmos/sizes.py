"""The sizes of DNSMOS, and of the strips in which its wide layers are computed."""

RATE, FFT_SIZE, HOP = 16_000, 320, 160
FRAMES, BINS = 900, FFT_SIZE // 2 + 1  # of one window's spectrogram
WINDOW = (FRAMES + 1) * HOP  # samples: 9.01 s

STRIP = 32  # frames in one call, whose activations stay in the cache
HALO = 2  # frames that a call reads on each side of its strip, and by which its result lags behind the strip
POOLED_CHANNELS = 32  # of what the wide layers give
STATE_SHAPE = (2 * BINS, 64)  # the last two frames of a layer, which the next call needs
