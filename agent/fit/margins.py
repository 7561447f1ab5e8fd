"""How far a rehearsal can be from a real GPU, and what a real GPU holds that a rehearsal does not."""

from ..model.gpus import Gpu

# Shares of the capacity, within which a verdict is too close to call. docs/measurements.md has the errors behind them.
USUAL = 0.06
WITH_CONVOLUTIONS = 0.12  # Another engine of cuDNN's may be chosen, and its workspace fragments the cache.
WITH_GUESSED_SHAPES = 0.25
# A context's size goes with the processors: 130 MiB was measured with 28 of them, and 0.5 to 0.9 GiB with 108 to 148.
_CONTEXT_A_PROCESSOR = 5 * 2**20
NCCL_BUFFERS = 3 * 2**29


def context_of(gpu: Gpu) -> int:
    return _CONTEXT_A_PROCESSOR * gpu.processors
