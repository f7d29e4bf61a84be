"""The functions of PTX that a guarded kernel calls, and the memory that it shares with the host."""

from __future__ import annotations

import enum
import struct
from typing import NamedTuple

from culet._workbench.ptx import Program


class Tag(enum.IntEnum):
    """What a thread knows of where a pointer comes from."""

    #: It is taken for no pointer.
    INTEGER = 0
    #: It was found in memory, and pointed where the host had found nothing for the kernel.
    DANGLING = 1
    #: It was found in memory, and pointed into no allocation that is known.
    FOREIGN = 2
    #: It was found in memory, and pointed into a known allocation, so it must stay within those.
    ANCHORED = 3
    #: A pointer went into it, by arithmetic that cannot be followed.
    LOST = 4
    #: This and those above it each stand for one origin, to whose bounds it is held.
    FIRST_ORIGIN = 5


class Doubt(enum.IntEnum):
    """What to do with an address that has no origin."""

    LOOK_UP = 0
    REQUIRE_KNOWN = 1
    ALLOW = 2


class Problem(enum.IntEnum):
    """Of a launch's problems, only those of the kind that came first are reported."""

    NONE = 0
    ACCESS = 1
    TRAP = 2


class Report(NamedTuple):
    """The first problem of the lowest thread that had one, so that every run gives the same."""

    problem: Problem
    #: Counted over the whole grid.
    thread: int
    site: int
    caller: int
    is_misaligned: bool
    #: From `low`, as an unsigned word.
    offset: int
    #: Only a pointer whose bounds vary reports these.
    tag: int
    address: int
    low: int
    size: int


STATE = "culet_guard"
#: The simulator does not judge what is passed to a function whose name begins so.
FIND = "culet_peek_at_address"
CHECK = "culet_guard_check"
#: A hash table that spares `FIND` its search. For an address that the host foresaw, it has the
#: lowest address and the size of the ANCHORED range around it.
FORESEEN = "culet_guard_foreseen"
_SLOT_BITS = 10
SLOTS = 1 << _SLOT_BITS
#: Fibonacci hashing's, which spreads addresses that are evenly spaced.
_MULTIPLIER = 0x9E3779B97F4A7C15

# A report needs no lock: each of its words has the thread's number above a piece of a field, and
# the least is kept.
_PIECE_BITS = 24
_PIECES = {"site": 1, "caller": 1, "tag": 1, "offset": 3, "address": 3, "low": 3, "size": 3}
_WORDS = (
    *("ranges", "range_count"),  # pairs of a lowest address and a Tag, in rising order
    "is_confined",  # that of `allocations.Known`
    "barriers",  # the counters of `barriers`
    "patience",  # the nanoseconds that a kernel may go on for after its first problem
    "problem",
    "deadline",  # this and the rest begin as _NOTHING
    "thread",
    *(f"{name}{n}" for name, count in _PIECES.items() for n in range(count)),
)
_LAYOUT = struct.Struct(f"{len(_WORDS)}Q")
_NOTHING = 2**64 - 1
STATE_SIZE = _LAYOUT.size
FIELDS = {name: f"[{STATE}+{8 * n}]" for n, name in enumerate(_WORDS)}


def initial_state(patience: float, given: dict[str, int]) -> bytes:
    """What the variable `STATE` holds before a launch, with some of its first words `given`."""
    words = dict.fromkeys(_WORDS[: _WORDS.index("deadline")], 0)
    words |= given | {"patience": int(patience * 1e9)}
    return _LAYOUT.pack(*(words.get(name, _NOTHING) for name in _WORDS))


def slot_of(address: int) -> int:
    """Where `FIND` looks in `FORESEEN`."""
    return (address * _MULTIPLIER % 2**64) >> (64 - _SLOT_BITS)


def read_report(state: bytearray) -> Report | None:
    """What it says afterwards, if anything."""
    values = _LAYOUT.unpack(state)
    if values[_WORDS.index("problem")] == Problem.NONE:
        return None
    words = dict(zip(_WORDS, values, strict=True))
    fields = {
        name: sum(words[f"{name}{n}"] % 2**_PIECE_BITS << _PIECE_BITS * n for n in range(count))
        for name, count in _PIECES.items()
    }
    fields["site"], is_misaligned = divmod(fields["site"], 2)
    problem = Problem(words["problem"])
    return Report(problem, words["thread"], is_misaligned=bool(is_misaligned), **fields)


# Gives the Tag of an address, and the range around it that has the same. INTEGER is for what can
# be no memory. Local memory is FOREIGN, since a thread cannot know the extent of its own.
_FIND = """
.func (.param .align 8 .b8 culet_found[24]) {FIND}(.param .b64 culet_given)
{{
    .reg .b64 %address, %tag, %low, %size, %first, %last, %middle, %entry, %offset;
    .reg .b32 %bytes;
    .reg .pred %p;
    ld.param.b64 %address, [culet_given];
    mul.lo.u64 %middle, %address, {multiplier:#x};
    shr.u64 %middle, %middle, {shift};
    mov.u64 %first, {FORESEEN};
    mad.lo.u64 %entry, %middle, 16, %first;
    ld.global.nc.v2.b64 {{%low, %size}}, [%entry];
    mov.b64 %tag, {Tag.ANCHORED};
    sub.u64 %offset, %address, %low;
    setp.lt.u64 %p, %offset, %size;
    @%p bra $DONE;
    mov.b64 %tag, {Tag.FOREIGN};
    mov.b64 %low, 0;
    mov.b64 %size, 0;
{unbounded}
    isspacep.shared %p, %address;
    @%p bra $SHARED;
    ld.global.b64 %first, {ranges};
    ld.global.b64 %last, {range_count};
    setp.eq.u64 %p, %last, 0;
    @%p bra $DONE;
$SEARCH:
    shr.u64 %middle, %last, 1;
    sub.u64 %last, %last, %middle;
    mad.lo.u64 %entry, %middle, 16, %first;
    ld.global.b64 %low, [%entry];
    setp.le.u64 %p, %low, %address;
    selp.b64 %first, %entry, %first, %p;
    setp.gt.u64 %p, %last, 1;
    @%p bra $SEARCH;
    ld.global.v2.b64 {{%low, %tag}}, [%first];
    setp.le.u64 %p, %tag, {Tag.DANGLING};
    @%p bra $DONE;
    ld.global.b64 %size, [%first+16];
    sub.u64 %size, %size, %low;
    bra $DONE;
$SHARED:
    mov.b64 %tag, {Tag.ANCHORED};
{shared}
    mov.b64 %tag, {other_shared};
    mov.b64 %size, 0;
$DONE:
    st.param.b64 [culet_found], %tag;
    st.param.b64 [culet_found+8], %low;
    st.param.b64 [culet_found+16], %size;
    ret;
}}
"""

_UNBOUNDED = """\
    isspacep.{space} %p, %address;
    @%p bra $DONE;
"""

_SHARED = """\
    cvta.shared.u64 %low, {name};
    mov.u32 %bytes, {size};
    cvt.u64.u32 %size, %bytes;
    sub.u64 %offset, %address, %low;
    setp.lt.u64 %p, %offset, %size;
    @%p bra $DONE;
"""

_CHECKED = ("site", "caller", "address", "offset", "bytes", "tag", "low", "size", "mask", "doubt")

# Gives 1 if an access may happen, and else reports it. `offset` is its distance from `low`.
# In a confined launch, a pointer that is LOST is an argument's, so no FOREIGN range is for it.
_CHECK = """
.func (.param .b32 allowed) {CHECK}({checked})
{{
    .reg .b64 {registers}, kind, word;
    .reg .b32 verdict;
    .reg .pred p, ok;
{loads}
    setp.eq.u64 ok, %bytes, 0;
    @ok bra DONE;
    setp.ge.u64 p, %tag, {Tag.FIRST_ORIGIN};
    @p bra BOUNDED;
    setp.eq.u64 ok, %doubt, {Doubt.ALLOW};
    @ok bra ALIGNED;
    {{
    .param .align 8 .b8 range[24];
    call (range), {FIND}, (%address);
    ld.param.b64 kind, [range];
    setp.eq.u64 p, kind, {Tag.ANCHORED};
    ld.param.b64 word, [range+8];
    selp.b64 %low, word, %low, p;
    ld.param.b64 word, [range+16];
    selp.b64 %size, word, %size, p;
    }}
    selp.b64 %tag, kind, %tag, p;
    sub.u64 %offset, %address, %low;
    @p bra BOUNDED;
    setp.ne.u64 p, word, 0;
    ld.global.b64 word, {is_confined};
    setp.ne.and.u64 p, word, 0, p;
    setp.eq.and.u64 p, %tag, {Tag.LOST}, p;
    setp.eq.and.u64 ok, kind, {Tag.FOREIGN}, !p;
    setp.ne.and.u64 ok, %tag, {Tag.ANCHORED}, ok;
    setp.ne.and.u64 ok, %tag, {Tag.DANGLING}, ok;
    setp.eq.and.u64 ok, %doubt, {Doubt.LOOK_UP}, ok;
    @ok bra ALIGNED;
    bra BAD;
BOUNDED:
    sub.u64 word, %size, %offset;
    setp.lt.u64 ok, %offset, %size;
    setp.le.and.u64 ok, %bytes, word, ok;
    @!ok bra BAD;
ALIGNED:
    and.b64 word, %address, %mask;
    setp.eq.u64 ok, word, 0;
    @ok bra DONE;
    add.u64 %site, %site, 1;
BAD:
{report}
DONE:
    selp.b32 verdict, 1, 0, ok;
    st.param.b32 [allowed], verdict;
    ret;
}}
"""

# This is written out in each place, since a call would cost the whole kernel twenty registers.
_REPORT = """\
    {{
    .reg .b64 %culet_thread, %culet_word, %culet_other;
    .reg .b32 %culet_index;
    .reg .pred %culet_skips;
{unless}
    mov.u64 %culet_word, %globaltimer;
    ld.volatile.global.b64 %culet_other, {deadline};
    setp.ge.u64 %culet_skips, %culet_word, %culet_other;
    @%culet_skips exit;
{coordinates}
    ld.volatile.global.b64 %culet_other, {thread};
    setp.le.u64 %culet_skips, %culet_other, %culet_thread;
    @%culet_skips bra $culet_reported;
    ld.global.b64 %culet_other, {patience};
    mov.u64 %culet_word, %globaltimer;
    add.u64 %culet_word, %culet_word, %culet_other;
    red.global.min.u64 {deadline}, %culet_word;
    atom.global.cas.b64 %culet_other, {problem}, {Problem.NONE}, {kind};
    setp.ne.u64 %culet_skips, %culet_other, {Problem.NONE};
    setp.ne.and.u64 %culet_skips, %culet_other, {kind}, %culet_skips;
    @%culet_skips bra $culet_reported;
    atom.global.min.u64 %culet_other, {thread}, %culet_thread;
    setp.le.u64 %culet_skips, %culet_other, %culet_thread;
    @%culet_skips bra $culet_reported;
    shl.b64 %culet_thread, %culet_thread, {bits};
{pieces}
$culet_reported:
    }}"""

_COORDINATE = """\
    mov.u32 %culet_index, %n{register};
    cvt.u64.u32 %culet_word, %culet_index;
    mov.u32 %culet_index, %{register};
    cvt.u64.u32 %culet_other, %culet_index;
    mad.lo.u64 %culet_thread, %culet_thread, %culet_word, %culet_other;
"""

_PIECE = """\
    mov.b64 %culet_word, {operand};
    bfe.u64 %culet_word, %culet_word, {start}, {bits};
    or.b64 %culet_word, %culet_word, %culet_thread;
    red.global.min.u64 {word}, %culet_word;
"""


def flat_index(*names: str) -> str:
    """PTX that counts special registers such as "ctaid" into `%culet_thread`.

    It needs that and `%culet_word` and `%culet_other`, of 64 bits, and `%culet_index`, of 32.
    """
    steps = (_COORDINATE.format(register=f"{name}.{axis}") for name in names for axis in "zyx")
    return "    mov.b64 %culet_thread, 0;\n" + "".join(steps)


def report(problem: Problem, unless: str | None = None, **fields: object) -> str:
    """PTX that reports a problem, or ends its thread if the deadline has passed.

    The fields are operands of 64 bits. `site` is twice its number, plus 1 if it is misaligned.
    """
    pieces = (
        _PIECE.format(
            operand=operand, start=n * _PIECE_BITS, bits=_PIECE_BITS, word=FIELDS[f"{name}{n}"]
        )
        for name, operand in fields.items()
        for n in range(_PIECES[name])
    )
    return _REPORT.format(
        **FIELDS,
        Problem=Problem,
        kind=problem,
        bits=_PIECE_BITS,
        unless=f"    @{unless} bra $culet_reported;" if unless else "",
        coordinates=flat_index("ctaid", "tid"),
        pieces="".join(pieces),
    )


def write(program: Program, sees_all_shared: bool, has_generic_parameters: bool) -> str:
    """The state and the functions, for a program whose shared variables have been lifted."""
    shared = (each for each in program.variables.values() if each.space == "shared")
    unbounded = ["local", "param"] if has_generic_parameters else ["local"]
    variables = (
        f".global .align 8 .b8 {STATE}[{STATE_SIZE}];\n"
        f".global .align 16 .b8 {FORESEEN}[{16 * SLOTS}];"
    )
    return variables + (_FIND + _CHECK).format(
        **FIELDS,
        FORESEEN=FORESEEN,
        multiplier=_MULTIPLIER,
        shift=64 - _SLOT_BITS,
        Tag=Tag,
        Doubt=Doubt,
        FIND=FIND,
        CHECK=CHECK,
        unbounded="".join(_UNBOUNDED.format(space=space) for space in unbounded),
        shared="".join(
            _SHARED.format(name=each.name, size=each.size or "%dynamic_smem_size")
            for each in shared
        ),
        other_shared=Tag.INTEGER if sees_all_shared else Tag.FOREIGN,
        checked=", ".join(f".param .b64 {name}" for name in _CHECKED),
        registers=", ".join(f"%{name}" for name in _CHECKED),
        loads="".join(f"    ld.param.b64 %{name}, [{name}];\n" for name in _CHECKED),
        report=report(Problem.ACCESS, None, **{name: f"%{name}" for name in _PIECES}),
    )
