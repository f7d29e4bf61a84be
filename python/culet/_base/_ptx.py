"""What PTX text says of its target and of its kernels' parameters."""

import re

from culet._base import _toolkit
from culet.cubin import Parameter

# The comment that opens a compiler's PTX lies within so many bytes.
_HEADING = 500
SYMBOL = r"[\w$%]+"
ENTRY = re.compile(rf"\.entry\s+({SYMBOL})\s*(?:\(([^()]*)\))?", re.ASCII)
_COMMENT = re.compile(r'//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|"[^"\n]*"?')
_TYPE = re.compile(r"\.(b|u|s|f|bf)(8|16|32|64|128)\b")
_ALIGNMENT = re.compile(r"\.align\s+(\d{1,9})\b")
_LENGTH = re.compile(r"\[\s*(\d{1,9})\s*\]")


def target(ptx: bytes) -> str | None:
    """The architecture that the PTX is for, such as "sm_90a"."""
    match = re.search(rb"(?m)^\.target\s+(sm_\w+)", ptx)
    return match[1].decode() if match else None


def release(ptx: bytes) -> int:
    """The CUDA release that wrote the PTX, as `_toolkit.release_in` counts it."""
    return _toolkit.release_in(ptx[:_HEADING].decode("latin-1"))


def entries(ptx: bytes) -> dict[str, tuple[Parameter, ...]]:
    """The parameters of each kernel, by symbol.

    PTX tells floats and structs from the rest. It does not give an integer's sign, and before
    sm_100 does not tell a pointer from a 64-bit integer. A kernel whose parameters cannot be read
    is left out: judging PTX is for the driver, which names the line.
    """
    found = {}
    for match in ENTRY.finditer(code(ptx)):
        declarations = list(filter(str.strip, (match[2] or "").split(",")))
        words = list(filter(None, map(_TYPE.search, declarations)))
        if len(words) != len(declarations):
            continue
        parameters: list[Parameter] = []
        for declaration, word in zip(declarations, words, strict=True):
            end = parameters[-1].offset + parameters[-1].size if parameters else 0
            parameters.append(_parameter(declaration, word, end))
        found[match[1]] = tuple(parameters)
    return found


def code(ptx: bytes) -> str:
    """The text, without its comments and strings."""
    return _COMMENT.sub("", ptx.decode("latin-1"))


def _parameter(declaration: str, word: re.Match[str], end: int) -> Parameter:
    size = alignment = int(word[2]) // 8
    is_pointer = ".ptr" in declaration  # Its .align is the pointee's.
    if not is_pointer and (stated := _ALIGNMENT.search(declaration)):
        alignment = max(int(stated[1]), 1)
    offset = end + -end % alignment

    if length := _LENGTH.search(declaration):
        return Parameter(offset, size * int(length[1]), "struct")
    if is_pointer:
        return Parameter(offset, size, "pointer")
    if word[1] in ("f", "bf"):
        return Parameter(offset, size, "float", f"{word[1]}loat{word[2]}")
    return Parameter(offset, size, "unknown" if size >= 8 or word[1] == "b" else "integer")
