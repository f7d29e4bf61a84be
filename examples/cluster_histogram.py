"""Counts 16-bit values in the shared memory of a thread-block cluster.

The 65,536 counters take 256 KiB, more than one block can have, so four blocks hold a quarter each.
It needs compute capability 9.0.
"""

import numpy as np

import culet.autoinit  # noqa: F401
from culet import gpuarray
from culet.compiler import SourceModule

module = SourceModule("""
#include <cooperative_groups.h>

template <int BINS_PER_BLOCK>
__global__ void histogram(unsigned *counts, const unsigned short *values, int n) {
    extern __shared__ unsigned bins[];
    auto cluster = cooperative_groups::this_cluster();
    for (int bin = threadIdx.x; bin < BINS_PER_BLOCK; bin += blockDim.x) {
        bins[bin] = 0;
    }
    cluster.sync();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
        unsigned *theirs = cluster.map_shared_rank(&bins[0], values[i] / BINS_PER_BLOCK);
        atomicAdd(&theirs[values[i] % BINS_PER_BLOCK], 1u);
    }
    cluster.sync();  // no block may leave while another still writes to its memory
    for (int bin = threadIdx.x; bin < BINS_PER_BLOCK; bin += blockDim.x) {
        atomicAdd(&counts[cluster.block_rank() * BINS_PER_BLOCK + bin], bins[bin]);
    }
}""")

bins, cluster = 2**16, 4
histogram = module.get_function(f"histogram<{bins // cluster}>")

host = np.random.default_rng(0).integers(bins, size=1_000_000, dtype=np.uint16)
values, counts = gpuarray.to_gpu(host), gpuarray.zeros(bins, np.uint32)
shared = counts.nbytes // cluster
histogram(counts, values, values.size, block=256, grid=4 * cluster, cluster=cluster, shared=shared)

np.testing.assert_array_equal(counts.get(), np.bincount(host, minlength=bins))
print(f"counted {values.size} values with {shared // 1024} KiB of shared memory in each block")
