"""Small programs that use what one simulated device has. Each checks its own results."""

import functools
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import culet
from culet import compiler, cumath, curandom, driver, gpuarray, tools
from culet.elementwise import ElementwiseKernel
from culet.reduction import ReductionKernel
from culet.scan import InclusiveScanKernel
from culet.texture import Surface, Texture

SOURCE = """
__constant__ float step = 1;
__global__ void advance(float *x) { x[threadIdx.x] += step; }
__global__ void add(float *x, const float *y) { x[threadIdx.x] += y[threadIdx.x]; }
__global__ void sample(float *out, cudaTextureObject_t image) {
    out[threadIdx.x] = tex1D<float>(image, threadIdx.x + 0.5f);
}
struct alignas(64) CUtensorMap { char opaque[128]; };
__global__ void mapped(const __grid_constant__ CUtensorMap map, float *x) { x[threadIdx.x] += 1; }
__global__ void overrun(float *x) { x[1LL << 40] = 1; }
__global__ void spin(volatile int *open) {  // for some seconds at most
    for (long long began = clock64(); !*open && clock64() - began < 10000000000LL;);
}
"""
HOST = np.arange(8, dtype=np.float32)
NON_BLOCKING = driver.stream_flags.NON_BLOCKING
STEPS = {}


def step(function):
    STEPS[function.__name__] = function
    return function


@functools.cache
def binary():
    return compiler.compile(SOURCE, backend="nvrtc")


def kernel(name):
    return driver.module_from_buffer(binary()).get_function(name)


def expect(actual, expected):
    assert actual.tolist() == expected.tolist()


class Foreign:
    """Another library's array on that library's stream."""

    def __init__(self, array, stream):
        self.array, self.stream = array, stream
        self.__cuda_array_interface__ = array.__cuda_array_interface__ | {"stream": stream.handle}

    def __cuda_stream__(self):
        return self.stream.__cuda_stream__()


class Lender:
    """Another library's array that speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def borrow(array):
    return gpuarray.from_dlpack(Lender(array))


def one_of_everything():
    """Objects of every kind in the current context, with work that uses them still queued."""
    stream, pool, advance = driver.Stream(), driver.DeviceMemoryPool(), kernel("advance")
    x, pooled, memory = gpuarray.to_gpu(HOST), pool.allocate(32), driver.mem_alloc(32)
    pinned, managed = driver.pagelocked_zeros_like(HOST), driver.managed_zeros_like(HOST)
    registered = driver.register_host_memory(driver.aligned_zeros(1024, np.float32))
    surface, handler = Surface(HOST), driver.In(HOST)
    textures = [surface, Texture(surface), Texture(x, copy=False)]
    arrays = [x, x[::2], x.sum(), borrow(x), x.__dlpack__()]
    with culet.capture() as graph:
        advance(x + x, block=8)
    advance(handler, block=8)
    advance(managed, block=8)
    graph.launch(stream)
    driver.memcpy_htod_async(pooled, pinned, stream)
    driver.memcpy_dtoh_async(registered[:8], memory, stream)
    others = [stream, driver.Event().record(stream), pool, advance, handler, graph]
    return [*textures, *arrays, *others, pooled, memory, pinned, managed, registered]


@step
def contexts():
    primary = driver.Device(0).retain_primary_context()
    outer = driver.to_device(HOST)
    own = driver.Device(0).make_context()
    try:
        driver.Context.set_limit(driver.limit.STACK_SIZE, 2048)
        inner = driver.DeviceMemoryPool().allocate(HOST.nbytes)
        driver.memcpy_peer(inner, outer, HOST.nbytes)
        with primary:
            expect(driver.from_device_like(inner, HOST), HOST)
    finally:
        own.detach()
    primary.detach()


@step
def settings():
    device, context = driver.Device(driver.Device(0).pci_bus_id()), driver.Context
    assert device.name() and device.total_memory() > 0
    own = device.make_context()
    try:
        context.set_cache_config(context.get_cache_config())
        context.set_shared_config(context.get_shared_config())
        assert context.get_limit(driver.limit.STACK_SIZE) > 0 < context.get_api_version()
        urgent = context.get_stream_priority_range()[1]
        assert driver.Stream(priority=urgent).priority == urgent
        driver.start_profiler()
        driver.stop_profiler()
    finally:
        own.detach()


@step
def launches():
    module = driver.module_from_buffer(binary())
    advance, values = module.get_function("advance"), HOST.copy()
    driver.memcpy_htod(module.get_global("step")[0], np.float32(2))
    advance(driver.InOut(values), threads=8, block=8, time_kernel=True)
    memory = driver.to_device(values)
    advance.prepare("P").prepared_timed_call(1, 8, memory)()
    assert advance.best_block_size() > 0
    expect(driver.from_device_like(memory, HOST), HOST + 4)


@step
def tuned_kernels():
    add = compiler.SourceModule(SOURCE, backend="nvrtc").get_function("add")
    add.set_cache_config(driver.func_cache.PREFER_SHARED)
    add.set_attribute(driver.function_attribute.PREFERRED_SHARED_MEMORY_CARVEOUT, 50)
    assert add.blocks_per_multiprocessor(8) > 0
    assert add._layout() in ([(0, 8), (8, 8)], None)  # for an image that names no parameters
    x = gpuarray.to_gpu(HOST)
    add(x, x, block=8, shared=56 << 10)  # more than a kernel gets unasked
    expect(x.get(), 2 * HOST)


@step
def linked_kernels():
    linker, values = driver.Linker(), HOST.copy()
    linker.add_data(binary().ptx, driver.jit_input_type.PTX)
    linker.link_module().get_function("advance")(driver.InOut(values), block=8)
    expect(values, HOST + 1)


@step
def bundles_and_spans():
    module = culet.load(Path(__file__).parents[1] / "bundles" / "version1.culet")
    last_column, table = module.get_function("last_column"), HOST.reshape(2, 4)
    x, out = gpuarray.to_gpu(table), gpuarray.zeros(2, np.float32)
    for given in (x, Foreign(x, driver.Stream()), driver.In(table)):
        last_column(out, given, block=2)
        expect(out.get(), table[:, -1])


@step
def tensor_maps():
    x = gpuarray.to_gpu(HOST)
    ours, theirs = (driver.TensorMap(each, [4]) for each in (x, Foreign(x, driver.Stream())))
    kernel("mapped")(theirs, x, block=8)
    assert bytes(ours) == bytes(theirs)
    expect(x.get(), HOST + 1)


@step
def streams():
    first, second = driver.Stream(NON_BLOCKING), driver.Stream(NON_BLOCKING)
    source, target = driver.pagelocked_empty_like(HOST), driver.pagelocked_zeros_like(HOST)
    source[:] = HOST
    memory, copy = driver.mem_alloc(HOST.nbytes), driver.mem_alloc(HOST.nbytes)
    driver.memcpy_htod_async(memory, source, first)
    del source
    second.wait_for_event(driver.Event().record(first))
    with second:
        driver.memcpy_dtod_async(copy, memory, HOST.nbytes)
        driver.memcpy_dtoh_async(target, copy)
    second.synchronize()
    expect(target, HOST)


@step
def callbacks():
    stream, memory = driver.Stream(), driver.mem_alloc(4)
    driver.memset_d8_async(memory, 7, 4, stream)
    assert stream.add_callback(driver.from_device, memory, 1, np.uint8).result(60) == 7


@step
def pools():
    pool, first, second = driver.DeviceMemoryPool(), driver.Stream(), driver.Stream()
    driver.memset_d8_async(pool.allocate(32), 1, 32, first)
    del first
    driver.memset_d8_async(pool.allocate(32), 2, 32, second)
    int(pool.allocate(32))
    reused, staged = pool.allocate(32), tools.PageLockedMemoryPool().allocate(8, np.float32)
    staged[:] = HOST
    driver.memcpy_htod_async(reused, staged)
    expect(driver.from_device_like(reused, HOST), HOST)
    pool.allocate(4000)
    assert driver.mem_get_info()[0] > 0


@step
def host_memory():
    managed = driver.managed_zeros(8, np.float32)
    registered = driver.register_host_memory(driver.aligned_zeros(1024, np.float32))
    managed.base.attach(driver.mem_attach_flags.GLOBAL)
    driver.mem_advise(managed, driver.mem_advice.SET_PREFERRED_LOCATION)
    driver.mem_prefetch(managed)
    kernel("advance")(managed, block=8)
    driver.memcpy_dtoh(registered[:8], managed)
    registered.base.unregister()
    expect(registered[:8], np.ones(8))


@step
def staged_copies():
    source = np.arange(1 << 20)
    assert np.array_equal(driver.from_device_like(driver.to_device(source), source), source)


@step
def pitched_copies():
    memory, pitch = driver.mem_alloc_pitch(16, 2, 4)
    driver.memset_d2d32(memory, pitch, 5, 4, 2)
    target, copy = np.zeros((2, 4), np.int32), driver.Memcpy2D()
    copy.set_src_device(memory)
    copy.set_dst_host(target)
    copy.src_pitch, copy.dst_pitch, copy.width_in_bytes, copy.height = pitch, 16, 16, 2
    copy(aligned=True)
    expect(target, np.full((2, 4), 5))


@step
def fills_and_planes():
    memory, target = driver.mem_alloc(32), np.zeros((2, 2, 8), np.uint8)
    assert driver.mem_get_address_range(memory)[1] == 32
    driver.memset_d16(memory, 0x0101, 16)
    driver.memset_d2d16(memory, 8, 0x0202, 2, 4)
    driver.memset_d2d8(memory, 8, 3, 1, 4)
    copy = driver.Memcpy3D()
    copy.set_src_device(memory)
    copy.set_dst_host(target)
    copy.width_in_bytes, copy.height, copy.depth = 8, 2, 2
    copy()
    expect(target, np.tile([3, 2, 2, 2, 1, 1, 1, 1], (2, 2, 1)))


@step
def arrays():
    x = gpuarray.to_gpu(HOST)
    y = cumath.floor(2 * x + x)
    y[:4] = x[::2]
    expect(y.get(), np.concatenate([HOST[::2], 3 * HOST[4:]]))
    expect(x.reshape(2, 4).T[1:].get(), HOST.reshape(2, 4).T[1:])


@step
def reductions():
    ones = gpuarray.to_gpu(np.ones(20_000, np.float32))
    assert ones.sum().item() == 20_000
    with driver.Stream():
        assert ones.cumsum()[-1].item() == 20_000


@step
def generated_kernels():
    x = gpuarray.to_gpu(HOST)
    ElementwiseKernel("float *x, float a", "x[i] *= a")(x, 2)
    total = ReductionKernel(np.float32, "0", "a + b", "x[i]", "const float *x")(x)
    expect(InclusiveScanKernel(np.float32, "a + b")(x).get(), np.cumsum(2 * HOST))
    expect(total.get(), 2 * HOST.sum())


@step
def fusion():
    x = gpuarray.to_gpu(HOST)
    expect(culet.fuse(lambda a, b: 2 * a + b * a)(x, x).get(), 2 * HOST + HOST * HOST)
    expect(culet.fuse(lambda a: (a * a).sum())(x).get(), (HOST * HOST).sum())


@step
def random_numbers():
    drawn = curandom.rand(8, seed=1).get()
    expect(curandom.rand(8, seed=1).get(), drawn)
    assert 0 <= drawn.min() < drawn.max() < 1


@step
def textures():
    out = gpuarray.empty(8, np.float32)
    kernel("sample")(out, Texture(Surface(HOST)), block=8)
    expect(Texture(out, copy=False).get(), HOST)


@step
def graphs():
    x, result = gpuarray.to_gpu(HOST), driver.pagelocked_zeros_like(HOST)
    with culet.capture() as graph:
        x += x + x
        driver.memcpy_dtoh_async(result, x)
    graph.launch()
    graph.launch()
    del graph, x
    driver.Context.synchronize()
    expect(result, 9 * HOST)


@step
def exchange():
    x, advance = gpuarray.to_gpu(HOST), kernel("advance")
    theirs = Foreign(x, driver.Stream())
    advance(theirs, block=8)
    advance(x, block=8, stream=theirs)
    with culet.capture() as graph:
        advance(theirs, block=8)
        advance(Lender(x), block=8)
    graph.launch()
    expect(gpuarray.asarray(theirs).get(), HOST + 4)


@step
def dlpack():
    x = gpuarray.to_gpu(HOST)
    x.__dlpack__()  # a capsule that no one takes
    with driver.Stream():
        borrowed = borrow(x[::2])
        del x
        expect((borrowed + borrowed).get(), 2 * HOST[::2])


def peers():
    """Not a step, since it needs a second device."""
    here, source = driver.Context.get_current(), driver.to_device(HOST)
    own = driver.Device(1).make_context()
    try:
        assert driver.Device(1).can_access_peer(driver.Device(0))
        target, copy = driver.mem_alloc(HOST.nbytes), driver.Memcpy3DPeer()
        copy.set_src_device(source)
        copy.set_dst_device(target)
        copy.width_in_bytes, copy.height, copy.depth = 8, 2, 2
        copy()
        own.enable_peer_access(here)
        kernel("add")(target, source, block=8)
        expect(driver.from_device_like(target, HOST), 2 * HOST)
        own.disable_peer_access(here)
    finally:
        own.detach()


def play_pytorch(monkeypatch, is_capturing=lambda: True):
    torch = SimpleNamespace(is_initialized=lambda: True, is_current_stream_capturing=is_capturing)
    monkeypatch.setitem(sys.modules, "torch.cuda", torch)
