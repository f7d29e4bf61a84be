"""The known allocations, to which a pointer of unknown origin is held."""

from __future__ import annotations

import array
import bisect
import collections
import contextlib
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from culet import _driver, driver
from culet._workbench.copies import Copy
from culet._workbench.guard.dangling import dangling_among
from culet._workbench.guard.instrument import Guarded
from culet._workbench.guard.runtime import SLOTS, Tag, slot_of
from culet._workbench.launches import Launch, Pointer
from culet._workbench.origins import WORD, Terms

#: No memory lies below the first or from the second on, not even the host's.
LOWEST = 1 << 22
_HIGHEST = 1 << 60
#: So many words at the start of each table are searched for pointers.
_SEARCHED_WORDS = 1024
#: The types of elements in which programs keep addresses. "" is a record, or bare memory.
_MAY_BE_POINTERS = ("", "int64", "uint64", "int8", "uint8")


class Known(NamedTuple):
    """What the host knows of the memory that a launch may reach."""

    #: The whole address space in ranges, as the lowest address and then the `Tag` of each.
    ranges: array.array[int]
    #: Whether its only pointers are those of its arrays, which then stand for their allocations.
    is_confined: bool
    #: The words of its parameters and tables that may be addresses.
    addresses: set[int]


def known_to(launch: Launch, parameters: bytes, copy: Copy[Guarded]) -> Known:
    """Find the allocations, for a launch that has not been made.

    They are culet's own to the byte, the kernel's variables, and the driver's around the words of
    its parameters and tables.
    """
    arrays = [each for each in launch.pointers if each.low is not None]
    roots = {offset // WORD for each in arrays for offset in each.offsets}
    words = struct.unpack_from(f"{len(parameters) // WORD}Q", parameters)
    loose = _plausible(word for index, word in enumerate(words) if index not in roots)
    tables = _tables(launch) | {*copy.variables.values(), *copy.constants.values()}
    if copy.result.reads_pointers:
        loose |= _plausible(word for each in tables for word in _first_words(launch, *each))
        followed = loose
    else:
        followed = loose & {
            words[each // WORD] for each in copy.result.asked if isinstance(each, int)
        }

    known = {start: size for start, size in _driver.live_allocations() if size}
    known.update(copy.variables.values())
    addresses = loose | _plausible(each.address for each in arrays)
    vacant = dict(_driver.vacant_ranges())
    # A pointer to the start of one range may be meant as the end of the allocation before it, and
    # one into a vacant range as the base, counted from 1, of that after it.
    neighbours = {each - 1 for each in (*known, *vacant, *addresses)} | {*map(sum, vacant.items())}
    around = {each: _driver.driver_allocation(each) for each in addresses | neighbours}
    for start, size in filter(None, around.values()):
        if start not in vacant:
            known.setdefault(start, size)
    unknown = {each for each in followed if not around[each] and each not in known}
    dangling = dangling_among(unknown, known)
    spans = [(start, start + size, Tag.ANCHORED) for start, size in known.items()]
    has_others = any(around[each] or around[each - 1] for each in loose) or unknown != dangling
    is_confined = not (tables or has_others or copy.result.finds_memory)
    if is_confined:
        spans = [part for span in spans for part in _held_to(arrays, *span)]
    vacant |= dict.fromkeys(dangling - vacant.keys(), 1)
    spans += [(start, start + size, Tag.DANGLING) for start, size in vacant.items()]

    ranges, end = [0, Tag.INTEGER, LOWEST, Tag.FOREIGN], LOWEST
    for low, high, tag in sorted(spans):
        if high > max(low, end):
            ranges += [max(low, end), tag, high, Tag.FOREIGN]
            end = high
    return Known(array.array("Q", [*ranges, _HIGHEST, Tag.INTEGER]), is_confined, addresses)


def _plausible(words: Iterable[int]) -> set[int]:
    return {each for each in words if LOWEST <= each < _HIGHEST}


def _tables(launch: Launch) -> set[tuple[int, int]]:
    """The address and the size of each argument that may hold pointers."""
    tables = set()
    for pointer in launch.pointers:
        if pointer.low is None and (allocation := _driver.driver_allocation(pointer.address)):
            tables.add((pointer.address, sum(allocation) - pointer.address))
        elif pointer.low is not None and pointer.element in _MAY_BE_POINTERS:
            tables.add((pointer.low, pointer.extent))
    return tables


def _first_words(launch: Launch, address: int, size: int) -> list[int]:
    words = np.zeros(min(size // WORD, _SEARCHED_WORDS), np.uint64)
    if address % WORD == 0 and words.size:
        with contextlib.suppress(driver.LogicError):  # A reserved range may be mapped only in part.
            driver.memcpy_dtoh_async(words, address, launch.stream)  # Pageable, so it waits.
    return [*words.tolist()]


def _held_to(arrays: list[Pointer], low: int, high: int, tag: Tag) -> list[tuple[int, int, Tag]]:
    """An allocation in parts, for a kernel that can have no pointers but its arguments'."""
    parts: list[tuple[int, int, Tag]] = []
    for start, size in sorted((each.low or 0, each.extent) for each in arrays):
        if low <= start < high:
            before, end, _ = parts[-1] if parts else (low, low, tag)
            if start < end:
                parts[-1] = (before, max(end, start + size), tag)
            else:
                parts += [(end, start, Tag.DANGLING), (start, start + size, tag)]
    return [*parts, (parts[-1][1], high, Tag.DANGLING)] if parts else []


def range_around(ranges: Sequence[int], address: int) -> tuple[int, int, int]:
    """The tag, the lowest address and the size, as `runtime.FIND` gives them on the device."""
    index = 2 * bisect.bisect_right(range(0, len(ranges), 2), address, key=ranges.__getitem__) - 2
    low, tag = ranges[index : index + 2]
    return tag, low, 0 if tag <= Tag.DANGLING else ranges[index + 2] - low


def allocation_before(ranges: Sequence[int], address: int) -> tuple[int, int] | None:
    """The start and the size of the one in whose spare bytes an address lies."""
    tag, start, _ = range_around(ranges, address)
    block = _driver.driver_allocation(address)
    if tag != Tag.DANGLING or (block is not None and block[0] == start):  # an idle block
        return None
    tag, start, size = range_around(ranges, start - 1)
    return (start, size) if tag == Tag.ANCHORED else None


def foreseen(known: Known) -> array.array[int]:
    """The contents of `runtime.FORESEEN`."""
    slots = array.array("Q", [0, 0]) * SLOTS
    for address in known.addresses:
        tag, low, size = range_around(known.ranges, address)
        if tag == Tag.ANCHORED:
            index = 2 * slot_of(address)
            slots[index], slots[index + 1] = low, size
    return slots


def range_of_sum(terms: Terms, arrays: Mapping[int, Pointer]) -> tuple[int, int, int]:
    """The same for a sum such as `out + (last - first)`. `arrays` are by their offsets.

    Pointers into one allocation cancel, and the sum is in the array that is then left.
    """
    groups = collections.defaultdict(list)
    for offset, count in terms:
        address = arrays[int(offset)].address
        allocation = _driver.driver_allocation(address) or _driver.driver_allocation(address - 1)
        groups[allocation].append((int(offset), count))
    match [group for group in groups.values() if sum(count for _, count in group)]:
        case [[(left, 1)]]:
            tag = Tag.FIRST_ORIGIN + sorted(arrays).index(left)
            return tag, arrays[left].low or 0, arrays[left].extent
    return Tag.LOST, 0, 0
