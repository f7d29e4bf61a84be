"""Compiles a kernel once, and sends it with parts of an array to a pool of processes."""

import multiprocessing

import numpy as np

from culet import gpuarray
from culet.compiler import SourceModule

SOURCE = """
__global__ void square(float *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= x[i];
}"""


def work(module, part):
    """Runs in a worker, which got a context when it unpickled these."""
    module.get_function("square")(part, part.size, threads=part.size)
    return part


if __name__ == "__main__":
    import culet.autoinit  # noqa: F401

    module = SourceModule(SOURCE)
    host = np.random.default_rng(0).random((4, 1000), np.float32)
    tasks = [(module, part) for part in gpuarray.to_gpu(host)]

    with multiprocessing.get_context("spawn").Pool(2) as pool:  # CUDA does not survive a fork
        results = pool.starmap(work, tasks)

    np.testing.assert_array_equal(gpuarray.stack(results).get(), host * host)
    print(f"two processes squared {len(results)} arrays")
