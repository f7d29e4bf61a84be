"""Function: what is done once for a kernel. Its launches are in C."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from culet import _driver
from culet.cubin import Kernel, Parameter
from culet.driver._enums import function_attribute
from culet.driver._formats import prepared_parameters, struct_format

if TYPE_CHECKING:
    from culet.driver._module import Module

_COMPLEX_SIZES = (8, 16)
# That of the start of a kernel's parameters, on every device.
_PARAMETER_ALIGNMENT = 16
# The driver from which a graph can hold a programmatic dependency.
_DEPENDENT_IN_GRAPHS = 12030


def _refined(parameter: Parameter) -> Parameter:
    """Let a complex parameter take any number, where another struct takes only its own bytes."""
    name = parameter.type_name
    is_complex = "complex<" in name and name.endswith(("<float>", "<double>"))
    if parameter.kind == "struct" and parameter.size in _COMPLEX_SIZES and is_complex:
        return parameter._replace(kind="complex")
    return parameter


class _Attribute:
    """Reads the `function_attribute` of its name. A `__getattr__` would slow every method call."""

    def __init__(self, doc: str) -> None:
        self.__doc__ = doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._constant = name.upper()

    def __get__(self, function: Function | None, owner: type) -> Any:
        if function is None:
            return self
        return function.get_attribute(function_attribute[self._constant])


class _SettableAttribute(_Attribute):
    """One that the driver lets a program change."""

    def __set__(self, function: Function, value: int) -> None:
        function.set_attribute(function_attribute[self._constant], value)


class Function(_driver.Function):
    '''A kernel, from a module's `get_function`. Calling it queues a launch, and does not wait::

        kernel(*args, block=None, grid=1, threads=None, shared=0, stream=None,
               cluster=None, cooperative=False, dependent=False, time_kernel=False)

    It needs `block` or `threads`. Each of `block`, `grid`, `threads` and `cluster` is an integer,
    or a tuple of up to three for (x, y, z). Nothing is queued unless every check passes.

    Args:
        *args: One for each of the kernel's parameters, by position. A pointer takes a `GPUArray`,
            another library's device array, any other device pointer, or a host array inside `In`,
            `Out` or `InOut`. A number takes a Python or NumPy number, which is converted. A struct
            or a vector takes a structured NumPy scalar, or any buffer of its size. A `span` or an
            `mdspan` takes a device array, and a `Texture`, `Surface` or `TensorMap` is passed as it
            is. An argument that looks like a mistake, such as float64 for a `float *`, passes with
            a `KernelArgumentWarning`.
        block: The threads in each block.
        grid: The number of blocks. An empty grid launches nothing.
        threads: In place of `grid`, the least number of threads in all. It is rounded up to whole
            blocks, so the kernel must test its index. Without `block`, occupancy chooses one.
        shared: The bytes of dynamic shared memory for each block, up to the device's limit.
        stream: A `Stream`, or another library's. The default is the current stream, or outside any
            `with stream:` that of the PyTorch tensors among the arguments.
        cluster: The blocks in each thread-block cluster. It needs compute capability 9.0.
        cooperative: All blocks run at once, so that `this_grid().sync()` works. They must all fit.
        dependent: The kernel may begin before the one ahead of it has ended, and must call
            `cudaGridDependencySynchronize()`. It needs compute capability 9.0.
        time_kernel: Wait for the kernel, and return the seconds that it took.
        texrefs: Accepted for PyCUDA's sake, and ignored.

    Raises:
        TypeError: There are too many or too few arguments, one does not suit its parameter, or
            the keywords do not go together.
        OverflowError: An integer does not fit its parameter, or an array a span's index type.
        ValueError: A size is negative, an array's layout does not suit its span, or a `dependent`
            kernel never waits for the one ahead.
        LogicError: The shape is over a limit of the device, or an argument's memory was freed.
        LaunchError: The block is too large for the kernel's registers or `__launch_bounds__`, or
            a cooperative grid does not fit.
        UnsupportedError: The device lacks that kind of launch.

    Example:
        >>> scale = SourceModule(
        ...     """__global__ void scale(float *x, float a, int n) {
        ...         int i = blockIdx.x * blockDim.x + threadIdx.x;
        ...         if (i < n) x[i] *= a;
        ...     }""",
        ...     backend="nvrtc",
        ... ).get_function("scale")
        >>> x = gpuarray.to_gpu(np.ones(1000, np.float32))
        >>> scale(x, 2, x.size, block=256, grid=4)
        >>> scale(x, 3, x.size, threads=x.size)
        >>> float(x.get()[999])
        6.0

    Each `function_attribute` can be read in lower case, and the three that the driver lets a
    program change can be assigned, which calls `set_attribute`: `max_dynamic_shared_size_bytes`,
    `preferred_shared_memory_carveout` and `non_portable_cluster_size_allowed`. The rest are fixed
    when the kernel is compiled, and assigning one does not change the kernel.

    Attributes:
        arg_format: What `prepare` was given, as a `struct` format.
    '''

    arg_format: str

    _module: Module
    _symbol: str
    _kernel: Kernel | None = None
    _signature: tuple[Parameter, ...] | None = None

    max_threads_per_block = _Attribute("The most threads that a block of it can have.")
    shared_size_bytes = _Attribute("The bytes of static shared memory for each block.")
    const_size_bytes = _Attribute("The bytes of constant memory that it needs.")
    local_size_bytes = _Attribute("The bytes of local memory for each thread.")
    num_regs = _Attribute("The registers for each thread.")
    ptx_version = _Attribute("The virtual architecture of its PTX, such as 90 for compute_90.")
    binary_version = _Attribute("The architecture of its machine code, such as 90 for sm_90.")
    cache_mode_ca = _Attribute("1 if it was compiled with `-Xptxas --dlcm=ca`, and else 0.")
    max_dynamic_shared_size_bytes = _SettableAttribute(
        "The limit on `shared`, which a launch lifts as it needs to."
    )
    preferred_shared_memory_carveout = _SettableAttribute(
        "The percentage of on-chip memory that it prefers as shared memory, or -1."
    )
    non_portable_cluster_size_allowed = _SettableAttribute("1 if a cluster may have over 8 blocks.")

    def _describe(self, kernel: Kernel | None, signature: tuple[Parameter, ...] | None) -> None:
        """Check calls with as much as is known; the driver may still know the sizes."""
        if signature is None and (layout := self._layout()) is not None:
            signature = tuple(Parameter(offset, size) for offset, size in layout)
        elif signature and any(each.size % (2 * _PARAMETER_ALIGNMENT) == 0 for each in signature):
            signature = self._placed(signature)
        if signature is not None:
            self._set_signature(tuple(map(_refined, signature)))
            spans = getattr(self._module._image, "_spans", {})
            for position, each in enumerate(signature if spans else ()):
                if each.kind == "span" and each.type_name in spans:
                    self._set_span(position, spans[each.type_name])
        self._kernel, self._signature = kernel, signature

    def _placed(self, signature: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
        """The device decides where a struct of a greater alignment lies, and PTX does not say."""
        if (layout := self._layout()) is None:
            return signature
        pairs = zip(signature, layout, strict=True)
        return tuple(each._replace(offset=offset) for each, (offset, _) in pairs)

    def _check_dependent(self) -> None:
        """Raise unless this kernel can be launched with `dependent=True`."""
        major, minor = self._module._context.get_device().compute_capability()
        version = _driver.get_driver_version()
        if major < 9 or version < _DEPENDENT_IN_GRAPHS:
            raise _driver.UnsupportedCallError(
                f"{self._name}(): dependent=True needs compute capability 9.0 and a driver of CUDA "
                f"12.3, and these are {major}.{minor} and {version // 1000}.{version % 1000 // 10}"
            )
        from culet._base import _ptx_uses

        ptx = self._module._ptx
        if ptx and not {"griddepcontrol", "wait"} <= _ptx_uses.symbols_used(ptx, self._symbol):
            raise ValueError(
                f"{self._name}(): with dependent=True it would race with the kernel before it; "
                "call cudaGridDependencySynchronize() before it touches global memory"
            )

    def _figures(self) -> Kernel:
        if self._kernel is None:  # the driver compiled it, so only the driver knows
            self._kernel = Kernel(
                self._name,
                self.num_regs,
                self.shared_size_bytes,
                self.local_size_bytes,
                self._signature or (),
            )
        return self._kernel

    @property
    def registers(self) -> int:
        """The registers for each thread, as the compiler reports them."""
        return self._figures().registers

    @property
    def smem(self) -> int:
        """The bytes of static shared memory for each block, as the compiler reports them."""
        return self._figures().smem

    @property
    def lmem(self) -> int:
        """The bytes of local memory for each thread, as the compiler reports them."""
        return self._figures().lmem

    def prepare(self, arg_types: str | Iterable[Any], texrefs: object = None) -> Self:
        """Fix the types that `prepared_call` packs, and return the function.

        Args:
            arg_types: A `struct` format such as "Pfi", or a list of dtypes. "P" or `np.intp` is a
                pointer, and "F" and "D" are complex numbers.
            texrefs: Ignored.

        Raises:
            TypeError: The types do not add up to the size of the kernel's parameters.
            ValueError: The format has an unknown code.
        """
        arg_types = arg_types if isinstance(arg_types, str) else list(arg_types)
        try:
            self._set_format(prepared_parameters(arg_types, self._signature))
        except (TypeError, ValueError) as error:
            error.args = (f"preparing {self._name}(): {error}",)
            raise
        self.arg_format = struct_format(arg_types)
        return self

    def prepared_timed_call(
        self, grid: Any, block: Any, *args: Any, shared_size: int = 0
    ) -> Callable[[], float]:
        """As `prepared_call`, but return a function that waits and gives the kernel's seconds."""
        with self._module._context:
            start, end = _driver.Event(), _driver.Event()
        start.record()
        self.prepared_call(grid, block, *args, shared_size=shared_size)
        end.record()
        return lambda: end.synchronize().time_since(start) / 1000

    def param_set_texref(self, texref: object) -> None:
        """Do nothing: a kernel sees `texref`, like all its module's, without being told."""

    def __repr__(self) -> str:
        types = (each.type_name or f"{each.size} bytes" for each in self._signature or ())
        return f"<Function {self._name}({', '.join(types)})>"
