"""Template kernels that are instantiated after their module was loaded.

A loaded module cannot grow, so each such kernel comes in another copy of the module, with its own
copy of every variable. This keeps track of which copy each variable is used in, and refuses what
would split one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from culet import driver
from culet._base import _ptx_uses
from culet._base._compiling import CompileError
from culet._compiled import _names
from culet._compiled._binary import Binary
from culet.compiler import _backends

if TYPE_CHECKING:
    from culet.compiler._module import SourceModule


class _Copy:
    """One loaded copy of a module."""

    def __init__(self, binary: Binary, module: driver.Module) -> None:
        self.binary = binary
        self.module = module
        self.variables = _ptx_uses.variables(binary.ptx)
        #: The variables that the kernels given out from this copy use.
        self.used: set[str] = set()
        #: The variables whose address in this copy was given out.
        self.exposed: set[str] = set()
        self._uses: dict[str, set[str]] = {}

    def variables_of(self, symbol: str) -> set[str]:
        if symbol not in self._uses:
            words = _ptx_uses.symbols_used(self.binary.ptx, symbol) if self.variables else set()
            self._uses[symbol] = self.variables.keys() & words
        return self._uses[symbol]

    def would_split(self, variable: str, other: _Copy) -> bool:
        """Whether the variable could come to differ between here and `other`, if used there too."""
        if variable in self.used and (self.variables[variable] or other.variables[variable]):
            return True
        return variable in self.exposed


class Instances:
    """The copies of one `SourceModule`."""

    def __init__(self, source: SourceModule) -> None:
        self._request, self._settings = source._request, source._settings
        self._context = source.module._context
        first = _Copy(source._binary, source.module)
        for name in source._kernels_given:
            first.used |= first.variables_of(_names.require_kernel(first.binary, name))
        first.exposed = {_names.variable(first.binary, name) for name in source._variables_given}
        self._copies = [first]

    def binaries(self) -> list[Binary]:
        return [copy.binary for copy in self._copies]

    def get_function(self, name: str) -> driver.Function:
        if "<" in name and not any(_names.kernel(each, name) for each in self.binaries()):
            self._instantiate(name)
        holders = [copy for copy in self._copies if _names.kernel(copy.binary, name)]
        split: list[str] = []
        for copy in holders or self._copies[-1:]:
            symbol = _names.require_kernel(copy.binary, name, self.binaries())
            variables = copy.variables_of(symbol)
            others = [other for other in self._copies if other is not copy]
            split = [v for v in variables if any(other.would_split(v, copy) for other in others)]
            if not split:
                copy.used |= variables
                return copy.module.get_function(symbol, copy.binary._names[symbol])
        raise self._split(min(split))

    def get_global(self, name: str) -> tuple[int, int]:
        symbol = _names.variable(self._copies[0].binary, name)
        users = [copy for copy in self._copies if symbol in copy.used | copy.exposed]
        if len(users) > 1:
            raise self._split(name)
        copy = users[0] if users else self._copies[0]
        found = copy.module.get_global(symbol)
        copy.exposed.add(symbol)
        return found

    def _instantiate(self, name: str) -> None:
        request = self._request._replace(instances=(*self._request.instances, name))
        try:
            binary = _backends.run(request, self._settings)
        except CompileError as error:
            known = ", ".join(sorted(_names.KernelTable(self.binaries()))) or "none"
            error.msg = f"cannot instantiate {name!r} (kernels so far: {known}): {error.msg}"
            raise
        with self._context:
            self._copies.append(_Copy(binary, driver.module_from_buffer(binary)))

    def _split(self, variable: str) -> driver.LogicError:
        names = list(dict.fromkeys(name for each in self.binaries() for name in each._instances))
        return driver.LogicError(
            f"the variable {variable} would exist twice, because a template that is instantiated "
            "late comes in its own copy of the module; instantiate with the rest: "
            f"SourceModule(source, instantiate={names!r})"
        )
