"""Launches and operators under the real PyTorch."""

import logging
import warnings

import numpy as np
import pytest

import culet
from culet import driver, gpuarray

from ..capture_modes import pytorch_capture

torch = pytest.importorskip("torch")
Tensor, forward_ad = torch.Tensor, pytest.importorskip("torch.autograd.forward_ad")
assert_close = torch.testing.assert_close

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.usefixtures("context"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:torch"),
]

DEVICE = "cuda"
TENTH_OF_A_SECOND = 200_000_000  # in cycles, roughly


def randn(*shape, **options):
    return torch.randn(*shape, device=DEVICE, **options)


@pytest.fixture(autouse=True)
def _fresh_start():
    torch.manual_seed(0)
    torch.compiler.reset()


@pytest.fixture(scope="module")
def square(kernels):
    @culet.torch_operator
    def slope(grad_out: Tensor, x: Tensor, a: float) -> tuple[Tensor, Tensor]:
        dx, kernel = torch.empty_like(x), kernels.slope64 if x.itemsize == 8 else kernels.slope
        kernel(dx, grad_out, x, a, x.numel(), threads=x.numel())
        return dx, grad_out.clone()

    @culet.torch_operator(backward=slope)
    def square(x: Tensor, shift: Tensor | None = None, *, a: float = 1.0) -> Tensor:
        out, kernel = torch.empty_like(x), kernels.square64 if x.itemsize == 8 else kernels.square
        kernel(out, x, shift, a, x.numel(), threads=x.numel())
        return out

    return square


@pytest.fixture(scope="module")
def scale_(kernels):
    @culet.torch_operator
    def scale_(x: Tensor, a: float) -> None:
        kernels.scale(x.view(-1), a, x.numel(), threads=x.numel())

    return scale_


def mutated(operator):
    return [each.name for each in operator._opoverload._schema.arguments if each.is_write]


# ---- Bare launches ----


def test_a_launch_joins_a_capture_with_no_stream_named(kernels):
    x, table, graph = randn(8), gpuarray.ones(8, np.float32), torch.cuda.CUDAGraph()
    with pytorch_capture(graph):
        out = torch.empty_like(x)
        kernels.square(out, x + 1, table, 1, 8, block=8)
    x.fill_(2)
    graph.replay()
    assert out.tolist() == [10] * 8


def test_a_launch_on_a_side_stream_is_ordered_with_our_arrays(kernels):
    x, shift, out = torch.ones(8, device=DEVICE), *(gpuarray.zeros(8, "f4") for _ in range(2))
    shift.fill(0)
    kernels.square(out, x, shift, 1, 8, block=8)
    torch.cuda._sleep(TENTH_OF_A_SECOND)
    shift.fill(5)
    with torch.cuda.stream(torch.cuda.Stream()):
        kernels.square(out, x, shift, 1, 8, block=8)
        torch.cuda._sleep(TENTH_OF_A_SECOND)
        kernels.scale(torch.from_dlpack(out), 2, 8, block=8)
    assert out.tolist() == [12] * 8


@pytest.mark.no_memcheck("at times waits for a running kernel")
@pytest.mark.parametrize("named", [False, True])
def test_launches_under_two_streams_overlap_only_if_they_name_them(kernels, named):
    x, y, first, second = randn(8), randn(8), torch.cuda.Stream(), torch.cuda.Stream()
    kernels.scale(x, 2, 8, block=8)
    with torch.cuda.stream(first):
        torch.cuda._sleep(5 * TENTH_OF_A_SECOND)
        kernels.scale(x, 2, 8, block=8, stream=first if named else None)
    with torch.cuda.stream(second):
        kernels.scale(y, 2, 8, block=8, stream=second if named else None)
    second.synchronize()
    assert first.query() != named
    first.synchronize()


def test_only_the_streams_of_its_pool_count_as_permanent():
    ours = driver.Stream()
    for stream, expected in (
        (torch.cuda.Stream(), True),
        (torch.cuda.ExternalStream(ours.handle), False),
    ):
        with torch.cuda.stream(stream):
            is_permanent = driver._other_libraries._is_permanent
            assert is_permanent(stream.cuda_stream, stream.device.index) == expected


def test_an_array_keeps_the_memory_of_a_tensor_that_is_given_other_data():
    x = torch.ones(99, device=DEVICE)
    borrowed, storage = (
        gpuarray.asarray(x),
        torch.multiprocessing.reductions.StorageWeakRef(x.untyped_storage()),
    )
    x.data = torch.zeros(99, device=DEVICE)
    assert not storage.expired() and (borrowed.get() == 1).all()


def test_remedies_are_in_pytorchs_words(kernels):
    with warnings.catch_warnings(action="error"):
        with pytest.raises(driver.KernelArgumentWarning, match=r"transposed.*\.contiguous\(\)"):
            kernels.scale(randn(2, 4).T, 2, 8, block=8)
        with pytest.raises(driver.KernelArgumentWarning, match=r"\.to\(torch\.float32\)"):
            kernels.scale(randn(8).bfloat16(), 2, 8, block=8)
    with pytest.raises(TypeError, match=r"\.cuda\(\)"):
        kernels.scale(torch.ones(8), 2, 8, block=8)


# ---- Operators ----


def test_none_is_a_null_pointer(square):
    x, shift = randn(5), randn(5)
    assert_close(square(x), x * x)
    assert_close(square(x, None, a=3), 3 * x * x)
    assert_close(square(x, shift), x * x + shift)


@pytest.mark.parametrize("count", [1, 2])
def test_opcheck_and_gradcheck(square, count):
    inputs = [randn(2, 3, dtype=torch.float64, requires_grad=True) for _ in range(count)]
    assert mutated(square) == []
    torch.library.opcheck(square, inputs, {"a": 1.5})
    assert torch.autograd.gradcheck(lambda *tensors: square(*tensors, a=1.5), inputs)


def test_the_backward_pass_gets_a_contiguous_gradient_on_the_forward_stream(square):
    with torch.cuda.stream(torch.cuda.Stream()):
        x = randn(40, 5, requires_grad=True)
        square(x, a=2).sum().backward()
        assert_close(x.grad, 4 * x.detach())


@pytest.mark.parametrize("mode", [None, "reduce-overhead"])
def test_it_compiles_whole(square, scale_, mode):
    def function(x, y):
        doubled = y.clone()
        scale_(doubled, 2)
        return square(x.sin(), doubled, a=3).sum()

    compiled = torch.compile(function, fullgraph=True, mode=mode)
    for _ in range(4):
        x, y = randn(300, requires_grad=True), randn(300)
        total = compiled(x, y)
        assert_close(total, (3 * x.sin() ** 2 + 2 * y).sum(), rtol=1e-4, atol=1e-4)
        total.backward()
        assert_close(x.grad, 6 * (x.sin() * x.cos()).detach())
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_one_graph_serves_every_size(square):
    compiled = torch.compile(lambda x: square(x), fullgraph=True, dynamic=True, backend="aot_eager")
    compiled(randn(7, 3))
    with torch.compiler.set_stance("fail_on_recompile"):
        x = randn(3000, 5)
        assert_close(compiled(x), x * x)


def test_a_launch_on_an_address_is_ordered_with_a_side_stream(kernels):
    @culet.torch_operator(mutates=["x"])
    def double(x: Tensor) -> None:
        kernels.scale(x.data_ptr(), 2, 8, block=8)

    x, side = torch.zeros(8, device=DEVICE), torch.cuda.Stream()
    double(x.add_(0))  # Loading a kernel waits for the device.
    side.wait_stream(torch.cuda.default_stream())
    for stream, expected in (side, 3), (torch.cuda.default_stream(), 9):
        with torch.cuda.stream(stream):
            torch.cuda._sleep(TENTH_OF_A_SECOND)
        with torch.cuda.stream(side):
            double(x.add_(1))
            assert x.add_(1).tolist() == [expected] * 8


def test_a_launch_on_no_tensor_joins_the_capture_too(kernels):
    counter = gpuarray.ones(1, np.float32)

    @culet.torch_operator
    def count(x: Tensor) -> Tensor:
        kernels.scale(counter, 2, 1, block=1)
        return x.clone()

    x, graph = randn(1), torch.cuda.CUDAGraph()
    with pytorch_capture(graph):
        count(x)
    graph.replay()
    graph.replay()
    assert counter.item() == 4


def test_forward_mode_is_refused_where_a_tangent_would_be_lost(square, scale_):
    x, ones = randn(3), torch.ones(3, device=DEVICE)
    with pytest.raises(RuntimeError, match=r"square\(\) has no derivative in forward mode"):
        torch.func.jvp(lambda x: square(x) + x, (x,), (ones,))
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.clone(), ones)
        with pytest.raises(RuntimeError, match="no derivative in forward mode"):
            scale_(dual, 2)
        assert_close(forward_ad.unpack_dual(square(x) * dual).tangent, x * x)


def test_a_backward_pass_that_launches_a_kernel_itself_serves_only_for_eager_gradients(kernels):
    def slope(grad_out, x):
        dx = torch.empty_like(x)
        kernels.slope(dx, grad_out, x, 1, x.numel(), threads=x.numel())
        return dx

    @culet.torch_operator(backward=slope)
    def square(x: Tensor) -> Tensor:
        return x * x

    x = randn(3, requires_grad=True)
    assert_close(torch.autograd.grad(square(x).sum(), x)[0], 2 * x)
    with pytest.raises(RuntimeError, match="second derivative would leave out slope"):
        torch.autograd.grad(square(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=r"torch\.compile cannot trace slope"):
        torch.compile(square, backend="aot_eager", fullgraph=True)(x).sum().backward()


def test_an_optional_mask_does_not_shift_the_gradients():
    def masked(mask: Tensor | None, x: Tensor, w: Tensor) -> tuple[Tensor, int]:
        return 2 * x + 3 * w, 7

    def gradient(backward, mask):
        x, operator = (
            randn(2, requires_grad=True),
            culet.torch_operator(masked, backward=backward, outputs=["y", "count"]),
        )
        operator(mask, x, randn(2))[0].sum().backward()
        return x.grad.tolist()

    with pytest.raises(TypeError, match="whether mask, which is None, has one"):
        gradient(lambda grad_y: (2 * grad_y, 3 * grad_y), None)
    for mask in None, randn(2) > 0:
        assert gradient(lambda grad_y: (None, 2 * grad_y, 3 * grad_y), mask) == [2, 2]


def test_an_operator_defined_in_inference_mode_sees_a_write_in_place():
    def bump(x: Tensor) -> Tensor:
        return x.add_(1).clone()

    with torch.inference_mode():
        assert mutated(culet.torch_operator(bump)) == ["x"]
    with pytest.raises(ValueError, match="like 'mylib::bump'"):
        culet.torch_operator(bump, name="bump")


def test_an_input_without_const_is_mutated(scale_):
    x = torch.ones(2, 3, device=DEVICE)
    scale_(x, 3)
    assert (x == 3).all()
    assert (mutated(scale_), x._version) == (["x"], 1)
    torch.library.opcheck(scale_, (x, 2.0))


def test_an_optional_input_that_is_written_may_be_left_out(kernels):
    @culet.torch_operator
    def negated(x: Tensor, y: Tensor | None = None) -> Tensor:
        kernels.scale(y, 2, 0 if y is None else 1, block=1)
        return -x

    x, y = randn(1), torch.ones(1, device=DEVICE)
    assert negated(x) == negated(x, None) == negated(x, y) == -x
    assert (y.item(), y._version) == (2, 1)
    for arguments in (x,), (x, y):
        torch.library.opcheck(negated, arguments)


def test_a_mutating_operator_has_no_backward(kernels, scale_):
    def copy(x: Tensor) -> Tensor:
        rows, columns, _ = x.shape
        out = torch.empty_like(x)
        kernels.careless_copy(out, x, x.numel(), grid=rows, block=columns)
        return out

    with pytest.raises(TypeError, match=r"no backward: its input x .* 2 is float\*\. Add const"):
        culet.torch_operator(copy, backward=lambda grad_out: grad_out)
    weight = randn(3, requires_grad=True)
    with pytest.raises(RuntimeError, match=r"scale_\(\) is a mutating operator, .* no backward"):
        scale_(weight * 2, 3)
    with torch.no_grad():
        scale_(weight, 0)
    assert not weight.any()


def test_a_trial_that_fails_is_silent_and_keeps_what_it_saw(kernels, caplog):
    logger = logging.getLogger("torch._subclasses.fake_tensor")

    def sevens(x: Tensor, y: Tensor, counts: list[int], a: int) -> Tensor:
        kernels.scale(x, a + 1, counts[0], block=7)
        return x @ y.new_ones(7)

    logger.addHandler(caplog.handler)
    try:
        assert mutated(culet.torch_operator(sevens)) == ["x"]
    finally:
        logger.removeHandler(caplog.handler)
    assert caplog.text == ""


def test_a_write_that_the_trial_missed_is_refused_until_it_is_declared(kernels):
    def clear(x: Tensor, y: Tensor, really: bool = False) -> Tensor:
        if really:
            kernels.scale(y[1:], 0, 1, block=1)
        return x.clone()

    x, y = randn(2), torch.ones(2, device=DEVICE)
    with pytest.raises(TypeError, match=r"may write its input y, .* mutates=\['y'\]"):
        culet.torch_operator(clear)(x, y, True)
    assert y.tolist() == [1, 1]
    culet.torch_operator(clear, mutates=["y"])(x, y, True)
    assert y.tolist() == [1, 0]


def test_operators_from_one_function_stay_apart(kernels):
    def make(a):
        @culet.torch_operator
        def scaled(x: Tensor) -> Tensor:
            out = x.clone()
            kernels.scale(out, a, 1, block=1)
            return out

        return scaled

    twice, thrice, x = make(2), make(3), torch.ones(1, device=DEVICE)
    assert (twice(x).item(), thrice(x).item()) == (2, 3)


def test_a_named_operator_is_exported(kernels):
    @culet.torch_operator(name="culet_tests::halve")
    def halve(x: Tensor) -> Tensor:
        out = x.clone()
        kernels.scale(out, 0.5, x.numel(), threads=x.numel())
        return out

    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.ops.culet_tests.halve(x)

    x = randn(4)
    assert_close(torch.export.export(Model(), (x,)).module()(x), x / 2)


def test_an_mdspan_takes_a_transposed_tensor_and_is_written_unless_const(copy_matrix):
    @culet.torch_operator
    def copy_(out: Tensor, x: Tensor) -> None:
        copy_matrix(out, x, block=1)

    x, out, graph = randn(3, 4).T, randn(4, 3), torch.cuda.CUDAGraph()
    with warnings.catch_warnings(action="error"), pytorch_capture(graph):
        copy_(out, x)
    x += 1
    graph.replay()
    assert torch.equal(out, x)
    assert mutated(copy_) == ["out"]


def test_an_input_whose_address_is_written_is_refused(kernels):
    def clear(x: Tensor, y: Tensor) -> Tensor:
        kernels.scale(y[1:].data_ptr(), 0, 1, block=1)
        return x.clone()

    with pytest.raises(TypeError, match="may write its input y"):
        culet.torch_operator(clear)(randn(2), randn(2))


def test_an_input_is_mutated_through_its_tensor_map(boxes):
    move = boxes.get_function("move")

    @culet.torch_operator
    def move_(x: Tensor, y: Tensor) -> Tensor:
        move(driver.TensorMap(x, (2, 8)), driver.TensorMap(y, (2, 8)), block=1)
        return x + 1

    def function(x):
        y = torch.zeros_like(x)
        move_(x, y)
        return y * 2

    x = randn(2, 8, dtype=torch.float16)
    assert mutated(move_) == ["y"]
    torch.library.opcheck(move_, (x, torch.zeros_like(x)))
    assert torch.equal(torch.compile(function, fullgraph=True, backend="aot_eager")(x), x * 2)
    assert move_(x.to("meta"), x.to("meta")).shape == x.shape


def test_an_operator_may_make_a_tensor_map(boxes):
    corner = boxes.get_function("corner")

    @culet.torch_operator
    def top_left(x: Tensor) -> Tensor:
        out = x.new_empty(2, 8)
        corner(driver.TensorMap(x, box=(2, 8)), out, block=1)
        return out

    x, graph = randn(4, 16, dtype=torch.bfloat16, requires_grad=True), torch.cuda.CUDAGraph()
    compiled = torch.compile(lambda x: top_left(x), fullgraph=True, backend="eager")
    assert torch.equal(compiled(x), x[:2, :8])
    with pytorch_capture(graph):
        out = top_left(x)
    x.detach().neg_()
    graph.replay()
    assert torch.equal(out, x[:2, :8])


def test_a_guard_sees_an_operators_launch(kernels):
    @culet.torch_operator
    def overrun(x: Tensor) -> Tensor:
        out = x.clone()
        kernels.scale(out, 2, x.numel() + 1, block=32)
        return out

    with pytest.raises(driver.BoundsError, match="scale"), culet.guard():
        overrun(randn(5))


def test_the_backward_thread_needs_no_context_of_ours(run_python):
    code = """
        import torch
        import culet
        from culet import driver
        from culet.compiler import SourceModule

        driver.init()
        context = driver.Device(0).retain_primary_context()
        with context:
            module = SourceModule("__global__ void twice(float *x) { *x *= 2; }")
            twice = module.get_function("twice")

        def doubled(grad_out: torch.Tensor) -> torch.Tensor:
            out = grad_out.clone()
            twice(out, block=1)
            return out

        @culet.torch_operator(backward=culet.torch_operator(doubled))
        def forward(x: torch.Tensor) -> torch.Tensor:
            return doubled(x)

        x = torch.ones(1, device="cuda", requires_grad=True)
        forward(x).backward()
        print(x.grad.item())
    """
    result = run_python(code, timeout=120)
    assert (result.stdout, result.returncode) == ("2.0\n", 0), result.stderr


def test_a_bad_launch_is_an_error(kernels):
    @culet.torch_operator
    def oversized(x: Tensor) -> Tensor:
        out = x.clone()
        kernels.scale(out, 1, 1, block=5000)
        return out

    with pytest.raises(driver.Error, match="scale"):
        torch.compile(lambda x: oversized(x), backend="aot_eager", fullgraph=True)(randn(1))
