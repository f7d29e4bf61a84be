"""Slices, transposes and assignments inside a fused function."""

import contextlib
import itertools

import numpy as np
import pytest

import culet
from culet import driver, gpuarray
from culet._workbench.launches import intercept

from .conftest import assert_same, check, launches_of, upload

pytestmark = pytest.mark.usefixtures("context")

RANDOM = np.random.default_rng(0)
U, V = RANDOM.uniform(-3, 3, (2, 19, 12)).astype(np.float32)


def laplacian(u):
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def jacobi(u):
    new = u.copy()
    new[1:-1, 1:-1] += laplacian(u) / 4
    return new


def periodic(u):
    return sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (0, 1)) - 4 * u


def box(u):
    rows, columns = u.shape
    return sum(u[i : rows - 2 + i, j : columns - 2 + j] for i in range(3) for j in range(3))


@pytest.mark.parametrize(
    ("function", "host"),
    [
        (laplacian, U),
        (laplacian, U.T.astype(np.float16)),
        (jacobi, U),
        (periodic, U),
        (box, (U * 40).astype(np.int8)),
        (lambda u: laplacian(laplacian(u)[::-1]), U[:9]),
        (lambda u: 1j * (u[2:] - u[:-2]), np.arange(2500.0) ** 2),
        (lambda u: u[1:, 1:, 1:] ^ u[:-1, :-1, :-1], U.reshape(19, 4, 3) > 0),
    ],
)
def test_a_stencil_is_one_kernel(function, host):
    check(function, host, kernels=1)


def test_a_long_chain_of_stencils_is_cut_into_kernels_that_are_alike(builds):
    def function(u):
        for _ in range(8):
            u = laplacian(u)
        return u

    check(function, RANDOM.integers(0, 9, (26, 27)), kernels=4)
    assert len(builds) <= 1


def test_other_shapes_compile_nothing_and_a_known_one_traces_nothing(traces, builds):
    fused = culet.fuse(lambda u: laplacian(u) / u.shape[1] / len(u[0]))
    general = culet.fuse(lambda u: laplacian(u) * 3)
    for host in (U, U[3:, :11].copy(), U, U[:12]):
        (u,) = upload([host])
        assert_same(general(u), laplacian(host) * 3)
    assert (len(traces), len(builds)) == (3, 1)
    for host in (U, U[:, :11].copy(), U[:, :10].copy()):
        assert_same(fused(*upload([host])), laplacian(host) / host.shape[1] / host.shape[1])
    assert len(builds) == 2


def test_views_of_arguments_and_of_intermediate_values():
    def function(u, v):
        product = (u * v)[::-2, None, 3:].swapaxes(0, 2)
        return product + np.moveaxis(np.broadcast_to(v.mT[-1, 9:], (1, 9, 10)), 1, 0) + u[3, -2]

    check(function, U, V, kernels=1)


def test_what_is_known_of_an_array():
    def function(u):
        v = (u + 1).T[None, ::5]
        return [*v.shape, v.ndim, v.size, len(v), v.itemsize, v.nbytes, len(list(u)), np.ndim(v)]

    assert culet.fuse(function)(*upload([U])) == function(U)


def test_returned_views_stay_views():
    def function(u):
        doubled = u * 2
        return u[1::2].T, doubled, doubled[3], np.broadcast_to(u[0], (2, 12))

    (u,) = upload([U])
    of_argument, doubled, row, repeated = culet.fuse(function)(u)
    assert_same([of_argument, row], [U[1::2].T, U[3] * 2])
    assert (of_argument.ptr, row.ptr, repeated.flags.writeable) == (u[1].ptr, doubled[3].ptr, False)


@pytest.mark.parametrize(
    "function", [lambda u: u[1:] * 2, lambda u: (u[1:] * 2).T, lambda u: (u[1:] * 2).copy()]
)
@pytest.mark.parametrize("host", [U, U.T])
def test_a_result_lies_in_memory_as_numpys_does(function, host):
    assert check(function, host).strides == function(host).strides


def test_reshaping_gives_a_view_just_where_numpys_does():
    def function(u):
        same, other = u * 2, u.T * 2
        same.reshape(-1)[13] = other.reshape(-1)[13] = 0
        u.reshape(19, 3, 4)[:, 1] = u[::2].ravel()[0] = 1
        return same, other

    check(function, U)


# ---- Assignment ----


def test_an_assignment_to_a_slice_of_another_array_is_one_kernel():
    def function(new, old):
        new[1:-1, 1:-1] = laplacian(old)

    check(function, V, U, kernels=1)


@pytest.mark.parametrize(
    "statement",
    [
        "u[1:-1, 1:-1] += laplacian(u)",
        "u[1:] = u[:-1]",
        "u[:] = u[::-1]",
        "u[:12] += u[:12].T",
        "u -= u[0]",
        "u[0], u[-1] = u[-1].copy(), u[0].copy()",
        "v = u + 1; v[1:] = v[:-1]; v[::2] = 0; u[:] = v",
        "v = u[1:] * 2; u[...] = 0; u[:-1] += v",
    ],
)
def test_an_assignment_that_overlaps_what_is_read(statement):
    names = {"laplacian": laplacian}
    exec(f"def function(u): {statement}", names)
    check(names["function"], U)


def test_fields_that_update_each_other_take_a_kernel_each():
    def function(electric, magnetic):
        magnetic[:-1] += electric[1:] - electric[:-1]
        electric[1:] += magnetic[1:] - magnetic[:-1]

    check(function, U, V, kernels=2)


def test_arguments_that_are_views_of_one_another():
    def function(a, b):
        a += b
        return a + b

    fused, host, (u,) = culet.fuse(function), U.copy(), upload([U])
    for first, second in [(0, 9), (1, 0), (0, 0), (3, 4), (0, 9)]:
        views = [(each[first : first + 9], each[second : second + 9]) for each in (u, host)]
        assert_same(fused(*views[0]), function(*views[1]))
        assert_same(u, host)


def test_many_writes_to_an_intermediate_value():
    def function(u):
        total = np.zeros_like(u)
        for row in range(1, 9):
            total[row] = total[row - 1] + u[row]
        return total

    check(function, U)


def test_joining():
    check(lambda u, v: np.stack([u[0], v[1] * 2], axis=-1), U, V, kernels=1)
    check(lambda u, v: np.concatenate([u[:0], u > 0, v[:2]]), U, V, kernels=1)


def test_empty_axes():
    def function(u):
        u[5:5] = 1
        return u[3:3] * 2, u[:0].sum(axis=0), u[:, :0].max(axis=0), laplacian(u[:2])

    check(function, U, kernels=1)


def test_elements_that_are_not_aligned():
    packed = gpuarray.zeros((U.size, 5), np.uint8)
    field = gpuarray.GPUArray(U.size, np.float32, base=packed, gpudata=packed.ptr + 1, strides=(5,))
    field.set(U.ravel())
    assert_same(culet.fuse(lambda x: x[1:] - x[:-1])(field), np.diff(U.ravel()))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda u: u[19], IndexError),
        (lambda u: u[0, 0, 0], IndexError),
        (lambda u: u[..., ...], IndexError),
        (lambda u: u[::0], ValueError),
        (lambda u: u[1:] + u[2:], ValueError),
        (lambda u: u.reshape(5, -1), ValueError),
        (lambda u: u.transpose(0, 0), ValueError),
        (lambda u: u.sum(axis=2), np.exceptions.AxisError),
        (lambda u: u[:0].max(axis=0), ValueError),
        (lambda u: u.__setitem__(0, u), ValueError),
        (lambda u: np.broadcast_to(u[0], (2, 12)).__setitem__(0, 1), ValueError),
    ],
)
def test_bad_input_raises_what_numpy_raises(function, error):
    for call, array in [(function, U.copy()), (culet.fuse(function), *upload([U]))]:
        with pytest.raises(error):
            call(array)


def test_a_read_only_argument_is_not_written_to():
    @culet.fuse
    def function(new, old):
        new[1:-1, 1:-1] = laplacian(old)

    u, v = upload([U, V])
    function(v, u)
    with pytest.raises(ValueError, match="read-only"):
        function(np.broadcast_to(v, v.shape), u)


def test_in_a_stream_block_and_in_a_capture():
    def function(u):
        u[1:-1, 1:-1] += laplacian(u)

    fused, host, (u,) = culet.fuse(function), U.copy(), upload([U])
    stream = driver.Stream()
    with stream:
        assert launches_of(fused, u)[1] == 2
    with culet.capture() as graph:
        fused(u)
    graph.launch()
    graph.launch()
    for _ in range(3):
        function(host)
    assert_same(u, host)


@pytest.mark.sim
def test_any_call_of_the_driver_may_fail_and_leak_nothing(simulator):
    fused, (u,) = culet.fuse(laplacian), upload([U])
    fused(u).get()
    before, failures = simulator.live_handles(), 0
    for n in itertools.count(1):
        with simulator.failing(n) as failure, contextlib.suppress(driver.Error):
            fused(u)
        if failure.call is None:
            break
        failures += 1
    assert_same(fused(u), laplacian(U))
    assert failures > 0
    assert simulator.live_handles() <= before


def test_a_freed_argument_is_refused():
    memory = driver.mem_alloc(U.nbytes)
    u, fused = gpuarray.GPUArray(U.shape, U.dtype, gpudata=memory).fill(1), culet.fuse(laplacian)
    assert not fused(u).any()
    memory.free()
    with pytest.raises(driver.LogicError, match="freed"):
        fused(u)


@pytest.mark.gpu
@pytest.mark.no_memcheck("it would take minutes")
@pytest.mark.usefixtures("much_memory")
def test_more_than_two_to_the_31_elements():
    size = 2**31 + 1000
    ones = np.broadcast_to(gpuarray.ones(1, np.int8), size)
    result = culet.fuse(lambda a: np.concatenate([a[:-5], -a[:5]]))(ones)
    assert (result.sum().item(), result[-6:].tolist()) == (size - 10, [1, -1, -1, -1, -1, -1])


def test_a_stencil_with_a_border():
    check(lambda u: laplacian(np.pad(u, 1, constant_values=2)), U, kernels=1)
    check(lambda u: laplacian(np.pad(u, 1, "edge")), U)


def test_edges_that_copy_their_neighbours_take_no_second_pass():
    def function(u):
        new = jacobi(u)
        new[0], new[-1] = new[1], new[-2]
        new[:, 0], new[:, -1] = new[:, 1], new[:, -2]
        return new

    blocks = []
    fused, (u,) = culet.fuse(function), upload([np.tile(U, (20, 4))])
    with intercept(lambda launch: blocks.append(launch.grid[0]) or launch.run()):
        result = fused(u)
    assert_same(result, function(np.tile(U, (20, 4))))
    assert blocks[0] > sum(blocks[1:])


def test_numpys_functions_that_are_made_of_slices():
    def function(u):
        return np.gradient(u, axis=0) + np.hstack([np.diff(u), np.flip(u)[:, :1]])

    check(function, U, kernels=1)


def test_gpuarrays_functions_of_shapes():
    def function(u):
        ones = gpuarray.ones_like(u) + gpuarray.zeros_like(u) + gpuarray.empty_like(u).fill(2)
        return gpuarray.concatenate([gpuarray.transpose(u), gpuarray.reshape(ones, (12, 19))])

    (u,) = upload([U])
    assert_same(culet.fuse(function)(u), function(u))
