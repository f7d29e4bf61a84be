"""Everything that decides the result of a compile, in one record."""

import os
import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

from culet._base import _compiling, _text
from culet.compiler import _defines, _options
from culet.compiler._options import Path

Backend = Literal["nvcc", "nvrtc"]
CacheDir = Path | Literal[False] | None

MAIN = "kernel.cu"
OWN_HEADERS = os.path.realpath(os.path.join(os.path.dirname(os.path.dirname(__file__)), "cuda"))
SHIMS = os.path.join(OWN_HEADERS, "shims")

_TARGETS = ("cubin", "ptx", "fatbin")
_DEBUG_OPTIONS = (("-g", None), ("-G", None))


class Request(NamedTuple):
    """A source and how to compile it. Its `repr` is part of the cache's key."""

    source: str
    options: tuple[tuple[str, str | None], ...] = ()
    include_dirs: tuple[str, ...] = ()
    #: The file that the source came from, for messages and for includes beside it.
    path: str | None = None
    wrap: bool = False
    #: Template kernels to instantiate, as the user wrote them.
    instances: tuple[str, ...] = ()
    target: str = "cubin"
    #: An architecture such as "sm_90"; with None, the best for `capability`.
    arch: str | None = None
    code: str | None = None
    #: The compute capability (90 for 9.0) and driver version of the device, if there is one.
    capability: int | None = None
    driver: int | None = None
    defines: _defines.Macros = ()
    #: Whether NVRTC may precompile the headers, which pays only if they are read again.
    precompile: bool = True

    def has(self, *names: str) -> bool:
        """Whether one of these options is given."""
        return any(name in names for name, _ in self.options)

    def values(self, name: str) -> list[str]:
        """The values that an option is given."""
        return [value for option, value in self.options if option == name and value is not None]

    def for_current_device(self) -> "Request":
        """The same request, for the device of the current context."""
        from culet import _driver

        major, minor = _driver.current_device().compute_capability()
        return self._replace(capability=10 * major + minor, driver=_driver.get_driver_version())


class Settings(NamedTuple):
    """How to go about a compile."""

    backend: Backend | None = None
    nvcc: str = "nvcc"
    keep: bool = False
    cache_dir: CacheDir = None


def make(
    source: object,
    options: Iterable[str] | None,
    include_dirs: Iterable[Path] | None = None,
    *,
    wrap: bool = False,
    arch: str | None = None,
    code: str | None = None,
    target: str = "cubin",
    debug: bool = True,
    defines: _defines.Defines = None,
) -> Request:
    """Check the user's arguments and put them in one form.

    The compiler runs in a folder of its own, so relative paths are resolved here. `debug` is
    whether `set_debugging` applies.
    """
    if target not in _TARGETS:
        raise ValueError(f"target must be one of {', '.join(map(repr, _TARGETS))}, not {target!r}")
    folders = []
    others: list[tuple[str, str | None]] = []
    for name, value in _options.parse(options_or_default(options)):
        if value is None:
            others.append((name, value))
        elif name in ("-I", "-isystem"):
            folders += _options.paths(value)
        elif name in ("-include", "-optf"):
            files = _options.paths(value)
            others += [(name, os.path.abspath(f) if os.path.exists(f) else f) for f in files]
        elif name == "-arch":
            arch = value
        elif name == "-code":
            code = value
        else:
            others.append((name, value))
    if debug and _compiling.debugging:
        others += [option for option in _DEBUG_OPTIONS if option not in others]
    folders += _options.strings(include_dirs or (), "include_dirs")
    if arch is not None and not isinstance(arch, str):
        raise TypeError(f"arch must be a string such as 'sm_90', not {arch!r}")

    return Request(
        source=Source(source).text,
        options=tuple(others),
        include_dirs=tuple(map(os.path.abspath, folders)),
        path=source.path if isinstance(source, Source) else None,
        wrap=wrap,
        target=target,
        arch=arch,
        code=code,
        defines=_defines.macros(defines),
    )


def options_or_default(options: Iterable[str] | None) -> list[str]:
    """A new list of the options given, or else of the default ones as they are now."""
    defaults = sys.modules["culet.compiler"].DEFAULT_NVCC_FLAGS  # Programs replace the list.
    return _options.strings(defaults if options is None else options, "options")


def settings(backend: Backend | None, nvcc: Path, keep: bool, cache_dir: CacheDir) -> Settings:
    """Check the user's arguments and put them in one form."""
    if backend not in (None, "nvcc", "nvrtc"):
        raise ValueError(f"backend must be 'nvcc', 'nvrtc' or None, not {backend!r}")
    return Settings(backend, os.fspath(nvcc), bool(keep) or _compiling.debugging, cache_dir)


class Source:
    """The text of a source, and the file that it came from."""

    def __init__(self, source: object, path: str | None = None) -> None:
        if isinstance(source, os.PathLike):
            raise TypeError(
                f"the source must be text, and {source!r} is a path; "
                "use SourceModule.from_file or compile_file"
            )
        if isinstance(source, bytes | bytearray):
            self.text = _text.decode(bytes(source))
        else:
            self.text = _text.clean(str(source))
        self.path = path
        if "\0" in self.text:
            line = self.text.count("\n", 0, self.text.index("\0")) + 1
            raise ValueError(
                f"{path or 'the source'} has a NUL character on line {line}: it is not text, or is "
                "UTF-16 without a byte-order mark; save it as UTF-8"
            )

    @classmethod
    def read(cls, path: Path) -> "Source":
        with open(path, "rb") as file:
            return cls(file.read(), os.path.abspath(path))

    def __str__(self) -> str:
        return self.text
