"""Finds, in a function's bytecode, the values that it takes from its globals and its closure."""

from __future__ import annotations

import dis
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

SMALL = 64
"""A container of at most this many items is watched item by item."""
_MOST_ITEMS = 256  # in all of a function's containers, since each call reads them
_FIXED = "{}"  # the expression for an object itself, which needs no watching
_DEEPEST = 6  # how many containers, methods and partials within one another are opened
_CONTAINERS = (tuple, list, dict, set)
_LOADS_OF_CONSTANTS = ("LOAD_CONST", "LOAD_SMALL_INT")


class Variable(NamedTuple):
    """A global or a closure's variable, or a part of one, such as `settings.rates[0]`."""

    name: str
    expression: str
    """Python that reads it, with a `{}` for each of the `objects`."""
    objects: tuple[object, ...]
    is_named: bool = True
    """Whether the function's code spells it out. If not, `name` is that of what holds it."""

    @property
    def key(self) -> tuple[object, ...]:
        return self.expression, *map(id, self.objects)

    def part(self, before: str, after: str, *objects: object) -> Variable:
        expression = before + self.expression + after
        return Variable(self.name, expression, self.objects + objects, is_named=False)

    def reader(self) -> Callable[[], object]:
        """What gives its value, or `Ellipsis` if it has none: that line may never be reached."""
        return _evaluator(self.expression, self.objects)


@functools.lru_cache(maxsize=256)
def _compiled(expression: str, count: int) -> CodeType:
    source = f"""
def evaluate():
    try:
        return {expression.format(*(f"object{n}" for n in range(count)))}
    except Exception:
        return ...
"""
    return compile(source, "<outer variables of a fused function>", "exec")


def _evaluator(expression: str, objects: Sequence[object]) -> Callable[[], object]:
    namespace: dict[str, Any] = {f"object{n}": each for n, each in enumerate(objects)}
    exec(_compiled(expression, len(objects)), namespace)
    evaluate: Callable[[], object] = namespace.pop("evaluate")
    return evaluate


def identity_test(pairs: Sequence[tuple[Variable, object]]) -> Callable[[], object]:
    """What gives `True` while each variable is that very object.

    It runs at each call, so it is one expression: a loop over readers takes several times as long.
    """
    expression = " and ".join(f"{variable.expression} is {{}}" for variable, _ in pairs)
    objects = [each for variable, value in pairs for each in (*variable.objects, value)]
    return _evaluator(expression or "True", objects)


# ---- Reading the bytecode ----


def _is_subscript(instruction: dis.Instruction) -> bool:
    """Python 3.14 made subscripting one of the binary operations."""
    is_operation = instruction.opname == "BINARY_OP" and instruction.argrepr == "[]"
    return is_operation or instruction.opname == "BINARY_SUBSCR"


def _part_taken(variable: Variable, rest: Sequence[dis.Instruction]) -> Variable:
    """What is left once the next instructions have taken attributes and constant items of it."""
    match rest:
        case [load, *later] if load.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            suffix = f".{load.argval}"
            part = variable.part("", suffix)
        case [key, use, *later] if _is_subscript(use) and key.opname in _LOADS_OF_CONSTANTS:
            suffix = f"[{key.argval!r}]"
            part = variable.part("", "[{}]", key.argval)
        case _:
            return variable
    return _part_taken(part._replace(name=variable.name + suffix, is_named=True), later)


def _read_by(
    code: CodeType, namespace: dict[str, Any], outer: dict[str, Variable]
) -> Iterator[Variable]:
    """What `code`, and the code nested in it, reads of its globals and of the `outer` names."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for position, instruction in enumerate(instructions):
        name = instruction.argval
        if instruction.opname == "LOAD_GLOBAL" and name in namespace:  # not a builtin
            variable = Variable(name, "{}[{}]", (namespace, name))
        elif instruction.opname == "LOAD_DEREF" or "LOAD_FAST" in instruction.opname:
            name = name[-1] if isinstance(name, tuple) else name  # Python 3.13 joins two in one
            if name not in outer:
                continue
            variable = outer[name]
        else:
            continue
        yield _part_taken(variable, instructions[position + 1 :])
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inherited = {name: outer[name] for name in constant.co_freevars if name in outer}
            yield from _read_by(constant, namespace, inherited)


def _named_by(function: FunctionType, receiver: Variable | None) -> Iterator[Variable]:
    """`receiver` is the `self` of a method."""
    code = function.__code__
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    outer = {name: Variable(name, "{}.cell_contents", (cell,)) for name, cell in cells}
    if receiver is not None and code.co_argcount > 0:
        outer[code.co_varnames[0]] = receiver._replace(name=code.co_varnames[0])
    return _read_by(code, function.__globals__, outer)


# ---- Following the values ----


def _parts_of_callable(variable: Variable, value: Any) -> Iterator[Variable]:
    if isinstance(value, functools.partial):
        yield from (variable.part("", name) for name in (".func", ".args", ".keywords"))
    elif isinstance(value, MethodType):
        yield from (variable.part("", name) for name in (".__self__", ".__func__"))
    elif isinstance(value, BuiltinMethodType):
        if not isinstance(value.__self__, ModuleType | None):
            yield variable.part("", ".__self__")
    elif "__wrapped__" in getattr(value, "__dict__", ()):
        yield Variable(variable.name, _FIXED, (value.__wrapped__,))


class _Search:
    """Gathers the variables that a callable depends on, with their values, under their keys."""

    def __init__(self) -> None:
        self.found: dict[object, tuple[Variable, object]] = {}
        self._entered: dict[tuple[FunctionType, int], object] = {}
        self._room = _MOST_ITEMS

    def visit(self, variable: Variable, callers: tuple[FunctionType, ...], depth: int = 0) -> None:
        """`callers` are the functions that led here, the last of which names the variable."""
        value = variable.reader()()
        if value is ...:
            return
        if isinstance(value, _CONTAINERS):
            parts = self._open(variable, value, may_open=depth < _DEEPEST)
        else:
            self._keep(variable, value)
            if not callable(value) or depth >= _DEEPEST:
                return
            parts = list(_parts_of_callable(variable, value))
            if isinstance(value, MethodType):
                self._enter(value.__func__, parts[0], callers)
            elif isinstance(value, FunctionType):
                self._enter(value, None, callers)
            else:
                self._enter(type(value).__call__, variable, callers)
        for part in parts:
            self.visit(part, callers, depth + 1)

    def _keep(self, variable: Variable, value: object) -> None:
        if variable.expression != _FIXED:
            self.found.setdefault(variable.key, (variable, value))

    def _open(self, variable: Variable, container: Any, *, may_open: bool) -> list[Variable]:
        """Keep what tells a container from another, and give its items unless they are too many."""
        length = variable.part("len(", ")")
        if length.key in self.found:
            return []
        self._keep(length, len(container))
        if not may_open or len(container) > min(SMALL, self._room):
            self._keep(variable, container)
            return []
        self._room -= len(container)
        self._keep(variable.part("type(", ")"), type(container))
        if isinstance(container, tuple | list):
            return [variable.part("", f"[{n}]") for n in range(len(container))]
        if container:
            self._keep(variable.part("tuple(", ")"), tuple(container))
        keys = container if isinstance(container, dict) else ()
        return [variable.part("", ".get({})", key) for key in keys]

    def _enter(
        self, function: Any, receiver: Variable | None, callers: tuple[FunctionType, ...]
    ) -> None:
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType) or function in callers:
            return
        if callers and function.__module__ != callers[-1].__module__:
            return
        instance = None if receiver is None else receiver.reader()()
        if (function, id(instance)) not in self._entered:
            self._entered[function, id(instance)] = instance  # kept, so that its id is its own
            for variable in _named_by(function, receiver):
                self.visit(variable, (*callers, function))


def outer_variables(function: Callable[..., Any]) -> dict[object, tuple[Variable, object]]:
    """Those of a callable, and of the functions of its module that it names, with their values."""
    search = _Search()
    search.visit(Variable("self", _FIXED, (function,)), ())
    return search.found
