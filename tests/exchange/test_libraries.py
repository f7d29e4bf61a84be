"""Exchange with the real PyTorch, CuPy and JAX."""

import gc
import importlib.util
from types import SimpleNamespace

import numpy as np
import pytest

import culet
from culet import driver, gpuarray
from culet.compiler import SourceModule

from ..capture_modes import pytorch_capture
from .conftest import SOURCE
from .wrappers import side_stream

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("context")]

HOST = np.arange(8, dtype=np.float32)


def torch_library():
    torch = pytest.importorskip("torch")
    return SimpleNamespace(
        upload=lambda host: torch.from_numpy(host).cuda(),
        download=lambda tensor: tensor.cpu().numpy(),
        from_dlpack=torch.from_dlpack,
        asarray=lambda array: torch.as_tensor(array, device="cuda"),
        address=torch.Tensor.data_ptr,
        stream=torch.cuda.Stream,
        on=torch.cuda.stream,
    )


def cupy_library():
    cupy = pytest.importorskip("cupy")
    return SimpleNamespace(
        upload=cupy.asarray,
        download=cupy.asnumpy,
        from_dlpack=cupy.from_dlpack,
        asarray=cupy.asarray,
        address=lambda array: array.data.ptr,
        stream=lambda: cupy.cuda.Stream(non_blocking=True),
        on=lambda stream: stream,
    )


def jax_library():
    jnp = pytest.importorskip("jax.numpy")
    return SimpleNamespace(
        upload=jnp.asarray,
        download=np.asarray,
        from_dlpack=jnp.from_dlpack,
        address=lambda array: array.unsafe_buffer_pointer(),
    )


@pytest.fixture(params=[torch_library, cupy_library, jax_library], ids=["torch", "cupy", "jax"])
def library(request):
    return request.param()


@pytest.fixture(params=[torch_library, cupy_library], ids=["torch", "cupy"])
def streamed(request):
    """A library whose arrays can be written, and whose streams can be chosen."""
    return request.param()


def settled(array):
    driver.Context.synchronize()
    return array


@pytest.mark.parametrize("dtype", "?bBhiefF")
def test_their_array_becomes_ours_and_outlives_them(library, dtype):
    host = HOST.astype(dtype).reshape(2, 4)
    theirs = library.upload(host)
    ours = gpuarray.asarray(theirs)
    assert ours.ptr == library.address(theirs)
    del theirs
    gc.collect()
    library.upload(np.ones_like(host))  # would take the memory, had it been freed
    np.testing.assert_array_equal(settled(ours).get(), host, strict=True)


@pytest.mark.parametrize("dtype", "?bBhiefF")
def test_our_array_becomes_theirs_and_outlives_us(library, dtype):
    host = HOST.astype(dtype).reshape(2, 4)
    ours = gpuarray.to_gpu(host)
    theirs = library.from_dlpack(ours.T)
    assert library.address(theirs) == ours.ptr
    del ours
    gpuarray.to_gpu(np.ones_like(host))
    np.testing.assert_array_equal(library.download(theirs), host.T, strict=True)


def test_they_read_our_array_interface(streamed):
    ours = gpuarray.to_gpu(HOST)[::2]
    theirs = streamed.asarray(ours)
    assert streamed.address(theirs) == ours.ptr
    np.testing.assert_array_equal(streamed.download(theirs), HOST[::2])


def test_their_array_is_a_kernel_argument(library, kernels):
    out = gpuarray.empty(8, np.float32)
    kernels.twice(out, library.upload(HOST), block=8)
    np.testing.assert_array_equal(out.get(), 2 * HOST)


def test_they_wait_for_our_stream(library, kernels):
    library.download(library.from_dlpack(gpuarray.to_gpu(HOST)) + 1)  # compiles
    ours, stream = settled(gpuarray.to_gpu(HOST)), side_stream()
    kernels.slow_fill(ours, 7.0, block=8, stream=stream)
    assert library.download(library.from_dlpack(ours) + 1).tolist() == [8] * 8


def test_cupy_waits_for_our_stream_through_the_interface(kernels):
    cupy = cupy_library()
    ours, stream = settled(gpuarray.to_gpu(HOST)), side_stream()
    with cupy.stream():
        kernels.slow_fill(ours, 7.0, block=8, stream=stream)
        assert cupy.download(cupy.asarray(ours)).tolist() == [7] * 8


@pytest.mark.no_memcheck("at times waits for a running kernel")
def test_their_stream_is_a_stream_argument(streamed, kernels):
    theirs, stream = settled(streamed.upload(HOST)), streamed.stream()
    kernels.slow_fill(streamed.address(theirs), 7.0, block=8, stream=stream)
    assert not stream.query() if hasattr(stream, "query") else not stream.done
    with streamed.on(stream):
        assert streamed.download(theirs).tolist() == [7] * 8


def test_they_wait_for_our_launch_on_another_stream_of_theirs(streamed, kernels):
    ours, first = settled(gpuarray.to_gpu(HOST)), streamed.stream()
    with streamed.on(streamed.stream()):
        kernels.slow_fill(ours, 7.0, block=8, stream=first)
        assert streamed.download(streamed.from_dlpack(ours)).tolist() == [7] * 8


def test_a_launch_is_ordered_between_their_work(streamed, kernels):
    source, out = streamed.upload(HOST), settled(streamed.upload(HOST))
    theirs, ours = streamed.stream(), side_stream()
    with streamed.on(theirs):
        kernels.slow_fill(streamed.address(source), 7.0, block=8, stream=theirs)
        kernels.twice(out, source, block=8, stream=ours)
        assert streamed.download(out).tolist() == [14] * 8
        kernels.slow_fill(out, 3.0, block=8, stream=ours)
        assert streamed.download(out).tolist() == [3] * 8


def test_our_array_waits_for_their_stream(streamed, kernels):
    source, theirs, ours = settled(streamed.upload(HOST)), streamed.stream(), side_stream()
    with streamed.on(theirs), ours:
        kernels.slow_fill(streamed.address(source), 7.0, block=8, stream=theirs)
        assert gpuarray.asarray(source).get().tolist() == [7] * 8


@pytest.mark.parametrize("wrap", [lambda array: array, gpuarray.asarray], ids=["as is", "asarray"])
def test_memory_that_they_drop_is_not_reused_under_our_kernel(streamed, kernels, wrap):
    out, stream = gpuarray.empty(8, np.float32), side_stream()
    kernels.slow_copy(out, wrap(settled(streamed.upload(HOST))), block=8, stream=stream)
    others = [streamed.upload(-HOST) for _ in range(4)]
    np.testing.assert_array_equal(out.get(stream=stream), HOST)
    np.testing.assert_array_equal(streamed.download(others[0]), -HOST)


def test_we_wait_for_jax(kernels):
    jax = pytest.importorskip("jax")
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 5000, lambda i, x: x + 1, x))
    start, out, stream = jax.numpy.asarray(HOST), gpuarray.empty(8, np.float32), side_stream()
    kernels.twice(out, count(start), block=8, stream=stream)
    np.testing.assert_array_equal(out.get(stream=stream), 2 * (HOST + 5000))
    shared = gpuarray.asarray(count(start + 1), stream=stream)
    np.testing.assert_array_equal(shared.get(stream=stream), HOST + 5001)


def test_bfloat16_crosses_to_torch_and_back():
    torch = pytest.importorskip("torch")
    pytest.importorskip("ml_dtypes")
    tensor = torch.arange(4, dtype=torch.bfloat16, device="cuda")
    assert torch.equal(torch.from_dlpack(gpuarray.asarray(tensor) * 2), tensor * 2)


def test_a_parameter_is_a_kernel_argument(kernels):
    torch = pytest.importorskip("torch")
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("this PyTorch exports only detached tensors")
    out = gpuarray.empty(8, np.float32)
    kernels.twice(out, torch.nn.Parameter(torch.from_numpy(HOST).cuda()), block=8)
    np.testing.assert_array_equal(out.get(), 2 * HOST)


def test_tensors_that_a_kernel_would_misread_are_refused(kernels):
    torch = pytest.importorskip("torch")
    out = gpuarray.empty(8, np.float32)
    with pytest.raises(TypeError, match="Tensor is in host memory"):
        kernels.twice(out, torch.zeros(8), block=8)
    with pytest.raises((ValueError, BufferError), match="conj"):
        kernels.twice(out, torch.ones(8, dtype=torch.complex64, device="cuda").conj(), block=8)
    assert gpuarray.asarray(torch.ones(2)).get().tolist() == [1, 1]


@pytest.mark.parametrize("load", [torch_library, cupy_library])
def test_a_replay_is_ordered_with_their_current_stream(kernels, load):
    library = load()
    source, out = library.upload(HOST), library.upload(HOST)
    driver.Context.synchronize()
    with library.on(library.stream()), culet.capture() as graph:
        kernels.slow_copy(out, source, block=8)
    with library.on(theirs := library.stream()):
        for value in 0.0, 7.0:
            kernels.slow_fill(library.address(source), value, block=8, stream=theirs)
        graph.launch(side_stream())
        assert library.download(out).tolist() == [7] * 8


def test_a_graph_replays_on_an_array_of_any_library(kernels, library):
    out = gpuarray.zeros(8, np.float32)
    source = library.upload(HOST)
    with culet.capture() as graph:
        kernels.twice(out, source, block=8)
    del source
    graph.launch()
    assert out.tolist() == (2 * HOST).tolist()


def test_a_replay_is_refused_once_a_tensor_has_other_data(kernels):
    torch = pytest.importorskip("torch")
    tensor = torch.ones(8, device="cuda")
    with culet.capture() as graph:
        kernels.twice(tensor, tensor, block=8)
    tensor.data = tensor + 1
    with pytest.raises(driver.LogicError, match="given other memory"):
        graph.launch()
    assert tensor.tolist() == [2] * 8


def test_a_graph_outlives_an_array_that_jax_deletes(kernels):
    source, out = jax_library().upload(HOST), gpuarray.zeros(8, np.float32)
    with culet.capture() as graph:
        kernels.twice(out, source, block=8)
    source.delete()
    graph.launch()
    assert out.tolist() == (2 * HOST).tolist()


def test_a_launch_is_captured_into_a_pytorch_graph(kernels):
    torch = pytest.importorskip("torch")
    source, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    with pytorch_capture(graph):
        out = torch.empty_like(source)
        kernels.twice(out, source + 1, block=8, stream=torch.cuda.current_stream())
    source.fill_(4)
    graph.replay()
    assert out.tolist() == [10] * 8


def test_pytorchs_capture_survives_lending_what_only_its_stream_used(kernels):
    torch = pytest.importorskip("torch")
    source, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    ours = gpuarray.GPUArray(8, np.float32, allocator=driver.mem_alloc)
    with pytorch_capture(graph):
        kernels.twice(ours, source, block=8, stream=torch.cuda.current_stream())
        out = torch.from_dlpack(ours) + 1
    graph.replay()
    assert out.tolist() == [3] * 8


def test_a_tensor_in_pytorchs_capture_serves_only_on_its_stream(kernels):
    torch = pytest.importorskip("torch")
    source, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    other = side_stream()
    with pytorch_capture(graph):
        out, stream = torch.empty_like(source), torch.cuda.current_stream()
        with pytest.raises(driver.LogicError, match="pass its current stream"):
            kernels.twice(out, source, block=8, stream=other)
        with pytest.raises(driver.LogicError, match="pass its current stream"):
            gpuarray.asarray(source)
        kernels.twice(out, gpuarray.asarray(source + 1, stream=stream), block=8, stream=stream)
    source.fill_(4)
    graph.replay()
    assert out.tolist() == [10] * 8


FIRST_USES = {
    "torch": "import torch as xp; theirs = xp.ones(4, device='cuda')",
    "cupy": "import cupy as xp; theirs = xp.ones(4, 'f')",
    "jax": "import jax.numpy as xp; theirs = xp.ones(4)",
}


JAX_IN_A_CHILD = pytest.mark.no_memcheck("keeps a child process that uses JAX from finishing")


@pytest.mark.parametrize("culet_first", [True, False])
@pytest.mark.parametrize("name", ["torch", "cupy", pytest.param("jax", marks=JAX_IN_A_CHILD)])
def test_either_may_be_imported_first_and_the_exit_is_quiet(run_python, name, culet_first):
    if importlib.util.find_spec(name) is None:
        pytest.skip(f"needs {name}")
    starts = [FIRST_USES[name], "import culet.autoinit; from culet import gpuarray"]
    ending = (
        "ours = gpuarray.asarray(theirs); back = xp.from_dlpack(ours * 3); print(back.tolist())"
    )
    result = run_python("\n".join([*starts[:: -1 if culet_first else 1], ending]), timeout=180)
    assert (result.returncode, result.stdout) == (0, "[3.0, 3.0, 3.0, 3.0]\n"), result.stderr
    assert "Warning" not in result.stderr


def test_a_lazily_negated_tensor_is_refused(kernels):
    torch = pytest.importorskip("torch")
    negated = torch.full((8,), 3j, device="cuda").conj().imag
    for use in (
        gpuarray.asarray,
        lambda each: kernels.twice(gpuarray.empty(8, "f4"), each, block=8),
    ):
        with pytest.raises(ValueError, match="resolve_neg"):
            use(negated)
    assert gpuarray.asarray(negated.resolve_neg()).tolist() == [-3] * 8


def test_cupy_waits_for_our_default_stream_through_the_interface(kernels):
    cupy = pytest.importorskip("cupy")
    ours = gpuarray.zeros(8, np.float32)
    with cupy.cuda.Stream(non_blocking=True):
        cupy.asarray(ours).get()
        kernels.slow_fill(ours, 7.0, block=8)
        assert cupy.asarray(ours).get().tolist() == [7] * 8


@pytest.mark.no_memcheck("waits inside frees and unloads")
def test_a_pytorch_graph_keeps_our_temporaries_and_survives_our_allocations():
    torch = pytest.importorskip("torch")
    size, graph = 1 << 20, torch.cuda.CUDAGraph()
    ones = gpuarray.ones(size, np.float32)

    def running_total(stream):
        out = gpuarray.empty(size, np.float32)
        gpuarray.cumsum(gpuarray.maximum(ones, 2, stream=stream), out=out, stream=stream)
        return torch.from_dlpack(out)

    running_total(None)
    with pytorch_capture(graph):
        total = running_total(torch.cuda.current_stream())
    litter = [gpuarray.full(n, 7, np.int8) for n in [*range(512, 20000, 256), *[4 * size] * 3]]
    driver.Context.synchronize()
    graph.replay()
    assert total[-1].item() == 2 * size
    assert all((each.get() == 7).all() for each in litter)


@pytest.mark.parametrize("name", ["torch", "cupy"])
@pytest.mark.parametrize("convert", ["from_dlpack", "asarray"])
def test_arrays_cross_between_their_context_and_one_of_ones_own(name, convert):
    library = {"torch": torch_library, "cupy": cupy_library}[name]()
    theirs = library.upload(HOST)
    library.download(theirs + 0)
    own = driver.Device(0).make_context()
    try:
        slow_copy = SourceModule(SOURCE).get_function("slow_copy")
        ours = gpuarray.zeros(8, np.float32)
        slow_copy(ours, theirs, block=8)
        own.pop()
        lent = getattr(library, convert)(ours)
        assert library.download(lent + 0).tolist() == HOST.tolist()
        theirs += 1
        with own:
            assert gpuarray.asarray(theirs).get().tolist() == (HOST + 1).tolist()
        del lent
    finally:
        own.detach()
