"""From a name in the source to the symbol in a binary."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from culet._compiled._binary import Binary
from culet.cubin import Kernel


class KernelTable(Mapping[str, Kernel]):
    """Kernels under their names in the source; whatever `get_function` takes is a key too."""

    def __init__(self, binaries: list[Binary]) -> None:
        self._binaries = binaries

    def __getitem__(self, name: str) -> Kernel:
        for binary in self._binaries:
            if isinstance(name, str) and (symbol := kernel(binary, name)):
                return binary.kernels[symbol]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(n for each in self._binaries for n in _labels(each).values()))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))


def kernel(binary: Binary, name: str) -> str | None:
    """The symbol of the one kernel that `name` means."""
    symbols = _matches(binary, name)
    return symbols[0] if len(symbols) == 1 else None


def require_kernel(binary: Binary, name: str, copies: Sequence[Binary] = ()) -> str:
    """Like `kernel`, but a `LogicError` lists the names that would do, here or in the `copies`."""
    symbols = _matches(binary, name)
    if len(symbols) == 1:
        return symbols[0]
    from culet.driver import LogicError

    if symbols:
        labels = _labels(binary)
        choices = "; ".join(sorted(labels[symbol] for symbol in symbols))
        raise LogicError(f"{name!r} could be any of several kernels; ask for one of: {choices}")
    names = sorted(KernelTable([binary, *copies]))
    known = f"its kernels are {', '.join(names)}" if names else "it has none"
    raise LogicError(
        f"the module has no kernel named {name!r}; {known} "
        '(a template is named with its arguments, as in "scale<float, 4>")'
    )


def variable(binary: Binary, name: str) -> str:
    """The symbol of the variable `name`, which is mangled if it is in a C++ namespace.

    As for a kernel, the namespace may be left out where that is unambiguous.
    """
    *scopes, bare = _squeeze(name).split("::")
    if scopes:
        mangled = "_ZN" + "".join(f"{len(part)}{part}" for part in (*scopes, bare)) + "E"
        return mangled if binary.find(mangled.encode()) >= 0 else bare
    ending = f"{len(bare)}{bare}E"
    if ending.encode() not in binary.ptx:
        return bare
    from culet._base import _ptx_uses
    from culet._base._demangle import demangle

    # The ending alone would take `ns::mat3row`, whose symbol ends in "3rowE", for `row`.
    symbols = _ptx_uses.variables(binary.ptx)
    signatures = {each: demangle(each) for each in symbols if each.endswith(ending)}
    matches = [each for each, found in signatures.items() if found and found.name.name == bare]
    return matches[0] if len(matches) == 1 and bare not in symbols else bare


def _matches(binary: Binary, name: str) -> list[str]:
    if not isinstance(name, str):
        raise TypeError(f"a kernel's name must be a str, not {type(name).__name__}")
    if name in binary._names:
        return [name]
    if name in binary._instances:
        return [binary._instances[name]]
    if binary._index is None:
        binary._index = _index(binary)
    return binary._index.get(_squeeze(name), [])


def _index(binary: Binary) -> dict[str, list[str]]:
    """The symbols that each spelling may mean: with or without parameters and namespaces."""
    exact: dict[str, list[str]] = {}
    unqualified: dict[str, list[str]] = {}
    for symbol, name in binary._names.items():
        exact.setdefault(_squeeze(name), []).append(symbol)
        exact.setdefault(_squeeze(_declaration(binary, symbol)), []).append(symbol)
        head, bracket, arguments = _squeeze(name).partition("<")
        unqualified.setdefault(head.rpartition("::")[2] + bracket + arguments, []).append(symbol)
    asked = {_squeeze(name): [symbol] for name, symbol in binary._instances.items()}
    return unqualified | exact | asked


def _labels(binary: Binary) -> dict[str, str]:
    """By symbol, a name that means that kernel alone: overloads get their parameters."""
    uses = Counter(binary._names.values())
    return {
        symbol: name if uses[name] == 1 else _declaration(binary, symbol)
        for symbol, name in binary._names.items()
    }


def _declaration(binary: Binary, symbol: str) -> str:
    types = [parameter.type_name for parameter in binary._parameters[symbol]]
    return f"{binary._names[symbol]}({', '.join(types)})" if all(types) else symbol


def _squeeze(name: str) -> str:
    return "".join(name.split()).removeprefix("::")
