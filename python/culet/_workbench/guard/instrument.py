"""Turns a kernel's program into the guarded one."""

from __future__ import annotations

import dataclasses
import graphlib
import re
from typing import NamedTuple

from culet._workbench import ptx
from culet._workbench.accesses import Access, opaque_name
from culet._workbench.guard import barriers, bounds, loops, runtime, strides
from culet._workbench.guard.bounds import Binder, Convention
from culet._workbench.guard.checks import Checker
from culet._workbench.guard.runtime import Problem
from culet._workbench.origins import Origin, Terms, Trace
from culet._workbench.ptx import Code, Function, Instruction, Place, Program, Variable

#: Left to itself, the assembler gives up occupancy for the code that reports. A thread may have the
#: first so many registers at no cost, and the second beyond those of the plain kernel.
_FREE_REGISTERS = 32
_SPARE_REGISTERS = 8
_ASSERT = "__assertfail"
_GUARDED_ASSERT = "culet_assertion_failed"


class Site(NamedTuple):
    """Where a problem can be reported from."""

    #: The user's line, or None in a function of a library.
    place: Place | None
    access: Access | None = None
    #: That of the access, if it is always the same.
    origin: Origin | None = None
    #: What the kernel did, if there is no access to tell of. It may format the report's `offset`.
    complaint: str = ""


@dataclasses.dataclass
class Guarded:
    """What it takes to launch a guarded kernel, and to read its report."""

    #: By tag, from `Tag.FIRST_ORIGIN` on. The kernel's pointers are first, in their order.
    origins: list[Origin]
    variables: dict[str, Variable] = dataclasses.field(default_factory=dict)
    sites: list[Site] = dataclasses.field(default_factory=lambda: [Site(None)])
    #: The kinds of instruction that reach memory and are not checked.
    unchecked: tuple[str, ...] = ()
    #: Whether it needs the table of known allocations.
    looks_up: bool = False
    #: Whether it takes pointers from memory.
    reads_pointers: bool = False
    #: Whether it can come by memory that it is not given: the heap, a literal, another block's.
    finds_memory: bool = False
    #: That of the kernel's `Binder`.
    asked: list[int | Terms] = dataclasses.field(default_factory=list)
    #: Whether it needs the memory of `barriers`.
    has_barriers: bool = False
    #: Whether the driver cannot know how deep its stack grows.
    recurses: bool = False
    #: Whether its state on the device is one that a launch can start from.
    is_clean: bool = False

    def number(self, site: Site) -> int:
        """Enter a site, and return the number that stands for it."""
        self.sites.append(site)
        return len(self.sites) - 1


@dataclasses.dataclass(frozen=True)
class Instrument:
    """Guards a kernel whose parameters lie at `offsets`, with arrays' addresses at `roots`."""

    offsets: tuple[int, ...]
    roots: frozenset[int]
    #: Those of the plain kernel.
    registers: int

    def __call__(self, program: Program, kernel: Function) -> Guarded:
        guarded = Guarded(origins=[*sorted(self.roots)])
        _define_assertion(program)
        functions = [each for each in program.functions.values() if each.body]
        instructions = [each for function in functions for each in function.instructions]
        guarded.unchecked = tuple(sorted(set(filter(None, map(_unchecked_name, instructions)))))
        guarded.recurses = _may_recurse(functions)
        opcodes = {each.opcode for each in instructions}
        reserves = any("%reserved_smem" in word for each in functions for word in each.words())
        sees_all_shared = not reserves and not any(each.startswith("mapa") for each in opcodes)
        has_statics = any(each.space != "shared" for each in program.variables.values())
        guarded.finds_memory = (
            has_statics or not sees_all_shared or bounds.HEAP in program.functions
        )
        program.lift_shared_variables()

        conventions = {
            each.name: Convention(each.results, each.parameters)
            for each in functions
            if not each.is_kernel
        }
        for function in functions:
            offsets = self.offsets if function is kernel else ()
            loops.limit(function, guarded.recurses)
            trace = Trace(program, function, offsets, self.roots)
            guarded.variables |= trace.variables
            _guard_function(
                program, Binder(trace, guarded.origins, conventions), guarded, sees_all_shared
            )
        if self.roots:
            size = bounds.BOUNDS_SIZE * len(self.roots)
            kernel.parameters.append(f".param .align 8 .b8 {bounds.PARAMETER}[{size}]")
        guarded.has_barriers = barriers.replace_counted(functions)
        if guarded.asked:
            size = bounds.RANGE_SIZE * len(guarded.asked)
            kernel.parameters.append(f".param .align 8 .b8 {bounds.RANGES}[{size}]")
        has_generic_parameters = bounds.has_generic_parameters(kernel)
        program.additions.append(runtime.write(program, sees_all_shared, has_generic_parameters))
        # A limit spills around calls. So there is none where the user's kernel makes any, and a
        # looser one where it looks pointers up.
        if len(functions) == 1:
            wanted = self.registers + -self.registers % 8 + _SPARE_REGISTERS
            for_lookups = _SPARE_REGISTERS * guarded.reads_pointers
            program.register_limit = max(wanted, _FREE_REGISTERS) + for_lookups
        return guarded


def _guard_function(
    program: Program, binder: Binder, guarded: Guarded, sees_all_shared: bool
) -> None:
    function = binder.trace.function

    def number(instruction: Instruction, access: Access | None = None, complaint: str = "") -> int:
        place = program.users_place(instruction)
        origin = binder.trace.value(access.base).origin if access else None
        return guarded.number(Site(place, access, origin, complaint))

    calls = (each for each in function.instructions if each.name == "call")
    binder.pass_through_calls(
        {each: str(number(each)) if program.users_place(each) else binder.caller for each in calls}
    )
    strides.check(function, binder.caller, lambda each, complaint: number(each, None, complaint))
    checker = Checker(binder, sees_all_shared, number)
    binder.finish()
    checker.insert()
    guarded.looks_up |= binder.looks_up or checker.looks_up or bool(binder.asked)
    guarded.reads_pointers |= binder.looks_up
    guarded.asked += binder.asked

    code = Code(function)
    trapped = "failed an assertion" if function.name == _GUARDED_ASSERT else "executed a trap"

    def end_thread(instruction: Instruction, predicate: str | None, complaint: str) -> None:
        unless, site = (
            predicate and ptx.negation(predicate),
            2 * number(instruction, None, complaint),
        )
        code.lines.append(runtime.report(Problem.TRAP, unless, site=site, caller=binder.caller))
        code.add("exit", predicate=predicate)

    for each in function.body:
        if isinstance(each, Instruction) and each.name in ("trap", "brkpt"):
            end_thread(each, each.predicate, trapped)
            continue
        if isinstance(each, Instruction) and each.callee in function.registers:
            opcode = "setp.eq.and.u64" if each.predicate else "setp.eq.u64"
            is_null = code.new(opcode, each.callee, 0, *filter(None, [each.predicate]))
            end_thread(each, is_null, "called a null pointer to a function")
        code.lines.append(each)
    function.body = code.lines


def _define_assertion(program: Program) -> None:
    """A failed assertion would cost the context, and may be only the result of a skipped load."""
    if (function := program.functions.pop(_ASSERT, None)) is None:
        return
    function.name, function.kind = _GUARDED_ASSERT, ".func"
    function.body = [Instruction(None, "trap", []), "}"]
    program.functions[function.name] = function
    for caller in program.functions.values():
        for each in caller.instructions:
            if each.callee == _ASSERT:
                each.operands[each.operands.index(_ASSERT)] = function.name


def _unchecked_name(instruction: Instruction) -> str | None:
    if instruction.name == "mapa" or re.match(r"su(ld|st|red)\..*\.trap", instruction.opcode):
        return instruction.name
    return None if instruction.name == "wmma" else opaque_name(instruction)


def _may_recurse(functions: list[Function]) -> bool:
    calls = {each.name: {one.callee for one in each.instructions} - {None} for each in functions}
    if any(not calls[each.name].isdisjoint(each.registers) for each in functions):
        return True
    try:
        graphlib.TopologicalSorter(calls).prepare()
    except graphlib.CycleError:
        return True
    return False
