"""Plays the game of life on two surfaces, with a kernel from a file and managed memory."""

from pathlib import Path

import numpy as np

import culet.autoinit  # noqa: F401
from culet import driver
from culet.compiler import SourceModule
from culet.texture import Surface

step = SourceModule.from_file(Path(__file__).with_suffix(".cu")).get_function("step")

size, generations = 32, 8
cells = np.random.default_rng(0).integers(2, size=(size, size), dtype=np.int32)
board, spare = Surface(cells), Surface(np.zeros_like(cells))
populations = driver.managed_zeros(generations, np.int32)

driver.mem_prefetch(populations)  # spares the first kernel a page fault
for generation in range(generations):
    step(spare, board, size, populations[generation:], block=(16, 16), grid=(2, 2))
    board, spare = spare, board
driver.mem_prefetch(populations, "host")
driver.Context.synchronize()

for population in populations:
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(cells, 1), (3, 3)).sum(axis=(2, 3))
    cells = (nearby == 3) | ((nearby == 4) & (cells == 1))
    assert population == cells.sum()
np.testing.assert_array_equal(board.get(), cells)
print("living cells in each generation:", *populations)
