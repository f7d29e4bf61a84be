"""Puts a guarded launch's report in the words of the source."""

from __future__ import annotations

import ctypes
import math
import os
import re

import numpy as np

from culet import _driver, driver
from culet._base._demangle import demangle
from culet._workbench import copies
from culet._workbench.accesses import Access
from culet._workbench.guard.allocations import LOWEST, Known, allocation_before
from culet._workbench.guard.instrument import Guarded
from culet._workbench.guard.runtime import Problem, Report, Tag
from culet._workbench.launches import Launch, Pointer, Triple, parameter_name
from culet._workbench.ptx import Variable

_VERBS = {"read": "read", "write": "wrote", "atomic": "updated"}
_SPACES = {
    "global": "variable",
    "const": "constant",
    "shared": "shared array",
    "param": "parameter",
}


def error_for(
    launch: Launch,
    guarded: Guarded,
    report: Report,
    pointers: dict[int, Pointer],
    known: Known | None,
) -> driver.LaunchError:
    """The exception for a launch that had a problem.

    `pointers` are by their offsets, and `known` is None if it looked nothing up.
    """
    site = guarded.sites[report.site]
    place = site.place or guarded.sites[report.caller].place
    block, thread = (
        _coordinates(index, shape)
        for index, shape in zip(
            divmod(report.thread, launch.threads), (launch.grid, launch.block), strict=True
        )
    )
    origin = site.origin
    if origin is None and site.access and report.tag >= Tag.FIRST_ORIGIN:
        origin = guarded.origins[report.tag - Tag.FIRST_ORIGIN]
    if origin is None and report.tag == Tag.ANCHORED and known and known.is_confined:
        spans = {(each.low, each.extent): offset for offset, each in pointers.items()}
        origin = spans.get((report.low, report.size))
    pointer = pointers[origin] if isinstance(origin, int) else None
    if site.access is None:
        what = site.complaint.format(report.offset)
    elif pointer is not None:
        report = report._replace(low=pointer.low or 0, size=pointer.extent)
        what = _in_argument(site.access, report, pointer, _itemsize(launch, pointer))
    elif origin in guarded.variables:
        variable = guarded.variables[str(origin)]
        report = report._replace(size=variable.size or launch.shared)
        what = _in_variable(site.access, report, variable, _source_name(launch, variable))
    else:
        what = _at_address(site.access, report, known)

    lines = [f"{launch.name}() {what}"]
    if place is not None:
        text = copies.source_line(launch.function._module, place)
        quote = f": {text.strip()}" if text else ""
        lines.append(f"  {os.path.basename(place.file)}:{place.line}{quote}")
    lines.append(f"  in block {block}, thread {thread}")
    kind = driver.LaunchError if report.problem == Problem.TRAP else driver.BoundsError
    error = kind("\n".join(lines))
    vars(error).update(
        kernel=launch.name,
        line=place and place.line,
        block=block,
        thread=thread,
        argument=pointer and pointer.name,
    )
    return error


def _coordinates(index: int, shape: Triple) -> Triple:
    return index % shape[0], index // shape[0] % shape[1], index // (shape[0] * shape[1])


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _first_bad_byte(report: Report) -> int:
    """Its distance from the lowest good address."""
    offset = ctypes.c_int64(report.offset).value
    return report.size if 0 <= offset < report.size else offset


def _misaligned(access: Access, where: str) -> str:
    return (
        f"{_VERBS[access.kind]} {where}, which is misaligned: the address must be a multiple of "
        f"{access.alignment}"
    )


def _itemsize(launch: Launch, pointer: Pointer) -> int | None:
    """That of the array, or for bare memory that of the type which the parameter points to."""
    signature = launch.function._signature or ()
    dtype = next((each.dtype for each in signature if each.offset in pointer.offsets), "")
    return pointer.itemsize or (np.dtype(dtype).itemsize if dtype in np.sctypeDict else None)


def _in_argument(access: Access, report: Report, pointer: Pointer, itemsize: int | None) -> str:
    name, start = pointer.name, pointer.address - report.low
    if report.is_misaligned:
        return _misaligned(access, f"at byte {report.offset - start} of {name}")
    verb, byte = _VERBS[access.kind], _first_bad_byte(report) - start
    subject = f"but {name}" if name.isidentifier() else "which"
    if itemsize is None:
        return f"{verb} byte {byte} of {name}, {subject} has {_count(report.size, 'byte')}"

    def element(index: int) -> str:
        return f"{name}[{index}]" if name.isidentifier() else f"element {index}"

    count, first = report.size // itemsize, -start // itemsize
    extent = f"has {_count(count, 'element')}"
    if start or (pointer.shape is not None and math.prod(pointer.shape) != count):
        extent = f"reaches from {element(first)} to {element(first + count - 1)}"
    elif pointer.shape is not None and len(pointer.shape) > 1:
        extent += f", in the shape {pointer.shape}"
    where = element(byte // itemsize) + ("" if name.isidentifier() else f" of {name}")
    return f"{verb} {where}, {subject} {extent}"


def _in_variable(access: Access, report: Report, variable: Variable, name: str) -> str:
    if variable.space == "local":  # The compiler merges a function's arrays into one.
        title, extent = "its local arrays", f"which have {_count(report.size, 'byte')}"
    else:
        title, extent = (
            f"the {_SPACES[variable.space]} {name}",
            f"which has {_count(report.size, 'byte')}",
        )
    if variable.size is None:
        extent = f"but the launch has shared={report.size}"
    if report.is_misaligned:
        return _misaligned(access, f"at byte {report.offset} of {title}")
    return f"{_VERBS[access.kind]} byte {_first_bad_byte(report)} of {title}, {extent}"


def _source_name(launch: Launch, variable: Variable) -> str:
    """A variable within a function is mangled as `_ZZ<function>E<length><name>`."""
    symbol = variable.name
    if variable.space == "param" and (position := re.search(r"_param_(\d+)$", symbol)):
        return parameter_name(launch.function, int(position[1]))
    if symbol.startswith("_ZZ"):
        for match in re.finditer(r"(?=E(\d+)(\w+))", symbol):
            name, rest = match[2][: int(match[1])], match[2][int(match[1]) :]
            if len(name) == int(match[1]) and re.fullmatch(r"(_+\d+_?)?", rest):
                return name
    signature = demangle(symbol)
    return signature.name.text if signature else symbol


def _at_address(access: Access, report: Report, known: Known | None) -> str:
    verb, where = _VERBS[access.kind], f"at {report.address:#x}"
    if report.is_misaligned:
        return _misaligned(access, where)
    if report.tag >= Tag.ANCHORED and report.tag != Tag.LOST and report.size:
        return f"{verb} {_byte_of_allocation(_first_bad_byte(report), report.low, report.size)}"
    if access.space == "shared":
        return f"{verb} shared memory outside all of its shared arrays"
    is_mapped = _driver.driver_allocation(report.address) is not None
    if known and known.is_confined and (report.tag == Tag.LOST or is_mapped):
        return f"{verb} {where}, which is in none of its arguments"
    if known and (overrun := allocation_before(known.ranges, report.address)):
        return f"{verb} {_byte_of_allocation(report.address - overrun[0], *overrun)}"
    if report.tag == Tag.DANGLING or is_mapped:
        return f"{verb} {where}, through a pointer to memory that was freed or is the host's"
    return f"{verb} {where}, where there is no memory" + (
        "; the pointer may be null" if report.address < LOWEST else ""
    )


def _byte_of_allocation(byte: int, start: int, size: int) -> str:
    return f"byte {byte} of the allocation at {start:#x}, which has {_count(size, 'byte')}"
