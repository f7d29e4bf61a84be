"""What the code in PTX text does with its variables and its tensor maps."""

import re

from culet._base._ptx import ENTRY, SYMBOL, code

_DEFINITION = re.compile(r"^(?=(?:\.\w+ +)?\.(?:entry|func|global|const|section)\b)", re.MULTILINE)
_DECLARATION = re.compile(r"(?:\.\w+ +)?\.(global|const)\b([^=;\[]*)[^=;]*(=[^;]*)?")
# What compilers call strings and the tables of their mathematical functions.
LITERALS = ("$str", "__unnamed_", "__cudart_")
_INSTRUCTION = re.compile(
    rf"(?:^|(?<=[;{{]))[ \t]*(?:@!?{SYMBOL}\s+)?([a-z]\w*)[\w.:]*\s+([^;]*);", re.MULTILINE
)
_ADDRESS_ARITHMETIC = ("mov", "cvta", "cvt", "add", "sub", "mad", "selp", "and", "or")
_ONLY_READS = ("ld", "ldu", "setp", "prefetch")
# Of the copies through a tensor map, only stores and reductions complete in a bulk group.
_MAP_OF_STORE = re.compile(rf"\.bulk\.tensor\b[\w.:]*\.bulk_group\b[\w.:]*\s*\[\s*({SYMBOL})")
_FUNCTION = re.compile(rf"\.(?:entry|func)\s+(?:\([^()]*\)\s*)?({SYMBOL})")


def variables(ptx: bytes) -> dict[str, bool]:
    """The module's variables by symbol, and whether each is state that kernels may change.

    The others are in constant memory, are the compiler's literals, or are provably only read.
    """
    definitions = _DEFINITION.split(code(ptx))
    declarations = _declarations(definitions)
    pointed_at = {word for match in declarations.values() for word in _words(match[3] or "")}
    functions = [each for each in definitions if ".entry" in each or ".func" in each]
    return {
        symbol: match[1] == "global"
        and not symbol.startswith(LITERALS)
        and (symbol in pointed_at or any(_may_write(each, symbol) for each in functions))
        for symbol, match in declarations.items()
    }


def symbols_used(ptx: bytes, kernel: str) -> set[str]:
    """The words in a kernel, in every function that it might call, and in what they point at."""
    words: set[str] = set()
    definitions = _DEFINITION.split(code(ptx))
    for definition in definitions:
        entry = ENTRY.search(definition)
        if entry[1] == kernel if entry else ".func" in definition:
            words.update(_words(definition))
    # An initialiser names only variables that are declared before it.
    for symbol, match in reversed(_declarations(definitions).items()):
        if symbol in words:
            words.update(_words(match[3] or ""))
    return words


def stored_maps(ptx: bytes, kernel: str) -> set[int] | None:
    """The positions of the parameters that are tensor maps which a kernel stores through.

    None if it has a store whose map cannot be told.
    """
    functions: dict[str, str] = {}
    for text in _DEFINITION.split(code(ptx)):
        if match := _FUNCTION.search(text):  # a definition, or a declaration
            functions[match[1]] = functions.get(match[1], "") + text
    entry = ENTRY.search(functions.get(kernel, ""))
    if entry is None or any(map(_MAP_OF_STORE.search, _callees(functions, kernel))):
        return None
    declarations = (entry[2] or "").split(",")
    names = [word for each in declarations for word in _words(each.partition("[")[0])[-1:]]
    origins = _origins(entry.string, _MAP_OF_STORE.findall(entry.string))
    return set(map(names.index, origins)) if origins <= set(names) else None


def _callees(functions: dict[str, str], kernel: str) -> list[str]:
    """The text of each function that a kernel might call."""
    callable_ = {name for name, text in functions.items() if not ENTRY.search(text)}
    reached = [kernel]
    for name in reached:
        words = set(_words(functions[name]))
        callees = callable_ if "callprototype" in words else callable_ & words
        reached += callees.difference(reached)
    return [functions[name] for name in reached[1:]]


def _origins(function: str, addresses: list[str]) -> set[str]:
    """The symbols that these are computed from, and the registers where that trail is lost."""
    writers: dict[str, list[tuple[str, list[str]]]] = {}
    for name, text in _INSTRUCTION.findall(function):
        if (operands := _words(text)) and not text.startswith("["):
            writers.setdefault(operands[0], []).append((name, operands[1:]))
    trail, origins = list(addresses), set()
    for word in trail:
        for name, operands in writers.get(word, [("", [])]):
            if name in _ADDRESS_ARITHMETIC:
                trail += {each for each in operands if not each[0].isdigit()}.difference(trail)
            else:
                origins.add(word)
    return origins


def _declarations(definitions: list[str]) -> dict[str, re.Match[str]]:
    matches = filter(None, map(_DECLARATION.match, definitions))
    return {match[2].split()[-1]: match for match in matches if match[2].split()}


def _may_write(function: str, variable: str) -> bool:
    """Whether the variable's address goes anywhere but into loads, by whatever registers."""
    if variable not in function:
        return False
    instructions = [(name, _words(operands)) for name, operands in _INSTRUCTION.findall(function)]
    addresses, known = {variable}, 0
    while len(addresses) > known:
        known = len(addresses)
        for name, operands in instructions:
            if name in _ONLY_READS or addresses.isdisjoint(operands):
                continue
            if name not in _ADDRESS_ARITHMETIC:
                return True
            addresses.add(operands[0])
    return False


def _words(text: str) -> list[str]:
    return re.findall(SYMBOL, text)
