"""Instrumented copies of kernels, which stand in for the plain ones.

A copy is a module of its own that holds one kernel. It reaches the plain module's global variables
through a table of their addresses, and its constants are refreshed before each launch. Pointers to
functions keep the plain module's values in memory, and are translated where they are called.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from culet import _driver, driver
from culet._base import _ptx_uses
from culet._workbench import ptx
from culet._workbench.launches import Launch
from culet._workbench.offloading import offloaded
from culet._workbench.ptx import Function, Instruction, Program
from culet.compiler import _ptxas
from culet.driver import _module, function_attribute

Result = TypeVar("Result")
_GetGlobal = Callable[[str], tuple[int, int]]

_CALL = re.compile(r"\s*(@\S+\s+)?call\b")
_LAUNCH_BOUNDS = re.compile(r"\.(maxntid|minnctapersm|maxnreg)[\s\d,]+")
_LINKED_BY_THE_SIMULATOR = b".linked_part"
_LIBRARY_FOLDER = re.compile(r"/culet/cuda/|/(targets/[^/]+|cuda[-\d.]*|nvidia/[^/]+|usr)/include/")
_TABLE = "culet_addresses"
_MOST_REGISTERS = 255
_REGISTERS_OF_A_BLOCK = 65536
#: A multiprocessor deals a block's warps out to four parts, each with a quarter of the registers.
_THREADS_OF_FOUR_WARPS = 128
_FEWEST_REGISTERS = 24
_INHERITED = (
    function_attribute.PREFERRED_SHARED_MEMORY_CARVEOUT,
    function_attribute.NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
)


class NotInstrumentable(Exception):
    """A kernel can have no instrumented copy. The text ends the sentence "... because"."""


class _Image(bytes):
    """PTX that tells the simulator's findings of its source."""

    _source: tuple[str, str] | None
    _texts: dict[str, str] | None


class _Rewritten(NamedTuple):
    ptx: bytes
    result: Any
    registers: int
    globals: dict[str, tuple[int, int]]
    constants: dict[str, tuple[int, int]]
    table: list[int]


def _rewrite(
    text: bytes,
    symbol: str,
    instrument: Callable[[Program, Function], object],
    registers: int,
    get_global: _GetGlobal,
) -> _Rewritten:
    program = parse(text)
    kernel = program.functions[symbol]
    links = _Links(program, kernel, get_global)
    result = instrument(program, kernel)
    links.apply()
    registers = min(registers, program.register_limit or registers)
    if registers < _MOST_REGISTERS:  # The kernel's own bounds would count instead.
        kernel.directives = _LAUNCH_BOUNDS.sub("", kernel.directives)
    text = str(program).encode(errors="surrogateescape")
    return _Rewritten(text, result, registers, links.globals, links.constants, links.table)


def _no_module(name: str) -> NoReturn:
    raise LookupError(f"only the process that loaded the module knows where {name} is")


class Copy(Generic[Result]):
    """An instrumented copy of a kernel, for one launch at a time: hold `lock` while using it."""

    def __init__(
        self,
        function: driver.Function,
        instrument: Callable[[Program, Function], Result],
        registers: int,
    ) -> None:
        plain = function._module
        self.lock = threading.Lock()
        task = (ptx_of(plain), function._symbol, instrument, registers)
        links = offloaded(_rewrite, *task, _no_module) or _rewrite(*task, plain.get_global)
        #: What `instrument` returned.
        self.result: Result = links.result
        image = _Image(links.ptx)
        image._source, image._texts = plain._sources.main, getattr(plain._image, "_texts", None)
        try:
            #: Where the variables of `Program.additions` are.
            self.module = _load(image, plain, links.registers)
        except _driver.FaultError:
            raise
        except _driver.Error as error:
            raise NotInstrumentable(f"the driver refused its PTX ({error})") from None
        self.function = self.module.get_function(function._symbol, function._name)
        #: The address and size of each of the plain module's variables that the kernel can reach.
        self.variables, self.constants = links.globals, links.constants
        self._constants = [
            (self.module.get_global(name)[0], *place) for name, place in links.constants.items()
        ]
        self._table = struct.pack(f"{len(links.table)}Q", *links.table)

    def run(self, launch: Launch, parameters: bytes | None = None) -> None:
        """Queue it in place of the plain kernel. `parameters` replace the launch's own."""
        if self._table:
            address = self.module.get_global(_TABLE)[0]
            driver.memcpy_htod_async(address, self._table, launch.stream)
            launch.stream.synchronize()  # Later launches may be on other streams.
            self._table = b""
        for target, source, size in self._constants:
            driver.memcpy_dtod_async(target, source, size, launch.stream)
        for attribute in _INHERITED:
            value = launch.function.get_attribute(attribute)
            if value != self.function.get_attribute(attribute):
                self.function.set_attribute(attribute, value)
        launch.run(self.function, parameters)


def _load(image: _Image, plain: driver.Module, registers: int) -> driver.Module:
    """Where the plain module is a cubin, so is the copy if ptxas can make one that will do."""
    limit = registers if registers < _MOST_REGISTERS else None
    is_cubin = plain._image.startswith(_module.CUBIN_MAGIC) and not plain._refused_cubin
    if is_cubin and (cubin := _ptxas.assemble(image, limit)):
        with contextlib.suppress(_driver.Error):  # It is for another GPU, or a newer driver.
            return _module.load_internal(cubin)
    options = [(driver.jit_option.MAX_REGISTERS, limit)] if limit else []
    return _module.load_internal(image, options=options)


def instrumented(launch: Launch, instrument: Callable[[Program, Function], Result]) -> Copy[Result]:
    """The copy of a launch's kernel that `instrument(program, kernel)` makes, in place.

    The program has only what the kernel can reach. The plain module keeps the copy, under
    `instrument`, which should therefore be a function that is defined once.
    """
    if not launch.cooperative:
        copy = prepare(launch.function, instrument)
        if copy.function.max_threads_per_block >= launch.threads:
            return copy
    return prepare(launch.function, instrument, _register_limit(launch))


def prepare(
    function: driver.Function,
    instrument: Callable[[Program, Function], Result],
    registers: int = _MOST_REGISTERS,
) -> Copy[Result]:
    """The same ahead of any launch, from any thread. It is assembled without the GIL."""
    copies: dict[Any, Copy[Any] | str] = vars(function._module).setdefault("_copies", {})
    key = (function._symbol, instrument, registers)
    if key not in copies:
        try:
            with function._module._context:
                copies[key] = Copy(function, instrument, registers)
        except NotInstrumentable as error:
            copies[key] = str(error)
    copy = copies[key]
    if isinstance(copy, str):
        raise NotInstrumentable(copy)
    return copy


def prepare_for_its_bounds(
    function: driver.Function, instrument: Callable[[Program, Function], object]
) -> None:
    """`prepare`; and if it declares larger blocks than that copy allows, a copy for those too."""
    threads = function.max_threads_per_block
    allowed = prepare(function, instrument).function.max_threads_per_block
    if allowed < threads and b".maxntid" in ptx_of(function._module):
        prepare(function, instrument, _registers_for(threads))


def _register_limit(launch: Launch) -> int:
    """The most that let a block launch. A cooperative grid must also fit on the device at once."""
    if launch.cooperative:
        return max(launch.function.num_regs, _FEWEST_REGISTERS)
    return _registers_for(launch.threads)


def _registers_for(threads: int) -> int:
    threads += -threads % _THREADS_OF_FOUR_WARPS
    return min(_REGISTERS_OF_A_BLOCK // threads // 8 * 8, _MOST_REGISTERS)


def read_program(module: driver.Module) -> Program:
    """A loaded module's PTX."""
    return parse(ptx_of(module))


def ptx_of(module: driver.Module) -> bytes:
    if module._ptx is None or module._ptx.lstrip().startswith(_LINKED_BY_THE_SIMULATOR):
        raise NotInstrumentable("its module was linked, or loaded without its PTX")
    return module._ptx


def parse(text: bytes) -> Program:
    try:
        return Program(text.decode(errors="surrogateescape"), _is_users)
    except ValueError as error:
        raise NotInstrumentable(f"culet {error}") from None


@functools.cache
def _is_users(path: str) -> bool:
    """Whether it is neither culet's header nor the toolkit's, which may be another machine's."""
    path = os.path.normpath(path)
    if _LIBRARY_FOLDER.search(path.replace("\\", "/")):
        return False
    return not any(os.path.isfile(folder / "cuda_runtime.h") for folder in Path(path).parents[:-1])


def source_line(module: driver.Module, place: ptx.Place) -> str | None:
    """The text at a place of a module's source, if that can be had."""
    lines = module._sources.texts.get(os.path.basename(place.file), "").split("\n")
    return lines[place.line - 1] if 0 < place.line <= len(lines) and any(lines) else None


def _functions_taken(function: Function, program: Program) -> set[str]:
    """The functions whose addresses it takes."""
    moved = (each.operands[-1] for each in function.instructions if each.name == "mov")
    return {name for name in moved if name in program.functions}


def _calls_indirectly(function: Function) -> bool:
    return any(each.callee in function.registers for each in function.instructions)


class _Links:
    """Cuts a program down to one kernel, and then ties it to the plain module."""

    def __init__(self, program: Program, kernel: Function, get_global: _GetGlobal) -> None:
        self._program = program
        #: The plain module's addresses, of variables and of functions.
        self._addresses: dict[str, int] = {}
        self.globals: dict[str, tuple[int, int]] = {}
        self.constants: dict[str, tuple[int, int]] = {}
        reached = program.reached_from([kernel.name])
        if any(each.is_kernel and each is not kernel for each in reached):
            raise NotInstrumentable("it launches other kernels")
        if any(_calls_indirectly(each) or _functions_taken(each, program) for each in reached):
            self._find_functions(kernel, get_global)
            reached = program.reached_from([kernel.name, *self._addresses])
        self._functions = dict(self._addresses)
        program.functions = {each.name: each for each in reached}
        program.trailer.clear()
        for each in reached:  # A copy has other needs than the registers that its warps ask for.
            each.body = [one for one in each.body if getattr(one, "name", "") != "setmaxnreg"]
        used = set().union(*(each.words() for each in reached))
        program.variables = {name: v for name, v in program.variables.items() if name in used}
        for variable in program.variables.values():
            self._find_variable(variable, get_global)

    @property
    def table(self) -> list[int]:
        return list(self._addresses.values())

    def _find_variable(self, variable: ptx.Variable, get_global: _GetGlobal) -> None:
        if re.search(r"\.(tex|texref|surfref|samplerref)\b", variable.declaration):
            raise NotInstrumentable(f"it uses the texture or surface reference {variable.name}")
        if variable.space not in ("global", "const") or variable.name.startswith(
            _ptx_uses.LITERALS
        ):
            return
        try:
            place = get_global(variable.name)
        except _driver.LogicError:  # the assembler found that nothing needs it
            return
        if variable.space == "const":
            self.constants[variable.name] = place
            if variable.size is not None:
                variable.initializer = None
        else:
            self.globals[variable.name] = place
            self._addresses[variable.name] = place[0]

    def _find_functions(self, kernel: Function, get_global: _GetGlobal) -> None:
        """Only the variables that were initialized with them tell where functions are."""
        program = self._program
        for variable in program.variables.values():
            items = ptx.split((variable.initializer or "").strip().strip("{}"))
            if program.functions.keys().isdisjoint(variable.words()):
                continue
            try:
                address, size = get_global(variable.name)
            except _driver.LogicError:
                continue
            contents = bytearray(size)
            driver.memcpy_dtoh(contents, address)
            step = 8 if ".u64" in variable.declaration or ".b64" in variable.declaration else 1
            for index, item in enumerate(items):
                name = re.sub(r"^0xFF\((.*)\)$", r"\1", item)  # the first byte of a packed one
                if name in program.functions:
                    value = int.from_bytes(contents[index * step :][:8], "little")
                    if self._addresses.setdefault(name, value) != value:
                        raise NotInstrumentable(
                            f"its pointer to a function, {variable.name}, has changed"
                        )
        if len(set(self._addresses.values())) < len(self._addresses):
            raise NotInstrumentable("its module's pointers to functions have changed")

        kernels = [each for each in program.functions.values() if each.is_kernel]
        takers, callers = set(), set()
        for each in kernels:
            for function in program.reached_from([each.name]):
                if _functions_taken(function, program) - self._addresses.keys():
                    takers.add(each)
                if _calls_indirectly(function):
                    callers.add(each)
        if (kernel in takers and callers - {kernel}) or (kernel in callers and takers - {kernel}):
            raise NotInstrumentable("it shares pointers to functions with another kernel")

    def apply(self) -> None:
        program = self._program
        if not self._addresses:
            return
        program.additions.insert(0, f".const .align 8 .b64 {_TABLE}[{len(self._addresses)}];")
        for name in self.globals:
            del program.variables[name]
        names = "|".join(map(re.escape, self._addresses))
        named = re.compile(rf"(?<![\w$%])({names})(?![\w$])")
        for function in program.functions.values():
            function.prologue[:] = self._rewrite_lines(function, function.prologue, named)
            for instruction in function.instructions:
                instruction.before[:] = self._rewrite_lines(function, instruction.before, named)
                instruction.after[:] = self._rewrite_lines(function, instruction.after, named)
                if instruction.callee in function.registers:
                    self._translate_callee(function, instruction)
                elif instruction.callee is None:
                    instruction.operands[:] = [
                        self._rewrite(function, operand, named, instruction.before)
                        for operand in instruction.operands
                    ]

    def _load(self, function: Function, name: str, lines: list[str]) -> str:
        register = function.register("b64")
        lines.append(
            f"ld.const.b64 {register}, [{_TABLE}+{8 * list(self._addresses).index(name)}];"
        )
        return register

    def _rewrite(
        self, function: Function, text: str, named: re.Pattern[str], lines: list[str]
    ) -> str:
        """`text`, with a register for the plain module's symbol in it, which `lines` then load."""
        match = named.search(text)
        if match is None:
            return text
        register, rest = self._load(function, match[1], lines), text[match.end() :]
        if "[" not in text and (offset := re.match(r"\s*\+\s*(-?\w+)", rest)):
            lines.append(f"add.s64 {register}, {register}, {offset[1]};")
            rest = rest[offset.end() :]
        return text[: match.start()] + register + rest

    def _rewrite_lines(
        self, function: Function, inserted: list[str], named: re.Pattern[str]
    ) -> list[str]:
        lines: list[str] = []
        for line in inserted:
            for each in line.split("\n"):
                lines.append(
                    each if _CALL.match(each) else self._rewrite(function, each, named, lines)
                )
        return lines

    def _translate_callee(self, function: Function, call: Instruction) -> None:
        given, target, own = call.callee, function.register("b64"), function.register("b64")
        is_it = function.register("pred")
        call.before.append(f"mov.b64 {target}, {given};")
        for name in self._functions:
            plain = self._load(function, name, call.before)
            call.before += [
                f"setp.eq.b64 {is_it}, {given}, {plain};",
                f"mov.u64 {own}, {name};",
                f"selp.b64 {target}, {own}, {target}, {is_it};",
            ]
        call.operands[call.operands.index(str(given))] = target
