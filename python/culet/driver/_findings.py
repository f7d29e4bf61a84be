"""Puts the simulator's findings in the words of the source, which it has never seen.

A finding is one line. It has mangled symbols, places as `kernel.cu:12` and parameters as
`argument 2`, and may end in ` [KIND]` and then ` [module HANDLE]`. Any other text passes unchanged.
"""

import collections
import contextlib
import functools
import os
import re
import warnings
import weakref
from collections.abc import Iterable, Iterator
from typing import Literal

from culet import _driver
from culet._base import _text, _warnings

# These are compiled at first use, which on a GPU seldom comes.
_FILE_DIRECTIVE = rb'\.file\s+\d+\s+"([^"\n]+)"'
_MODULE = r" \[module (\d+)\]$"
_KIND = r" \[([a-z-]+)\]$"
_KERNEL = r"kernel (\w+)"
_SYMBOL = r"\b_Z\w+"
_ARGUMENT = r"\bargument (\d+)"
_IGNORED = r"//\s*culet:\s*ignore\s+([a-z, -]+)"
#: What changes from one launch of a kernel to the next: addresses, streams, threads and offsets.
_INCIDENTAL = r"\b0x[0-9a-f]+|(?<![\w:])\d+"
_NESTED = r"\([^()]*\)|<[^<>]*>|\[[^\[\]]*\]"
_LONGEST_QUOTE = 160


def _is_quotable(path: str) -> bool:
    from pathlib import Path

    marks = ("cuda_runtime.h", "cuda/std/cstddef")  # CUDA 12's wheels keep libcu++ apart.
    in_toolkit = any(os.path.isfile(each / mark) for each in Path(path).parents for mark in marks)
    return os.path.isfile(path) and not in_toolkit and not path.startswith("/usr/include/")


class Sources:
    """The files that a module was compiled from."""

    def __init__(self, image: bytes) -> None:
        paths = re.findall(_FILE_DIRECTIVE, getattr(image, "ptx", None) or image)
        self._paths = [os.fsdecode(path) for path in paths]
        self.main: tuple[str, str] | None = getattr(image, "_source", None)
        if (texts := getattr(image, "_texts", None)) is not None:  # built on another machine
            self.texts = texts

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        """By name, the text of each file that can be told apart and is not the toolkit's."""
        paths = {os.path.normpath(path) for path in self._paths}
        uses = collections.Counter(map(os.path.basename, paths))
        texts = dict([self.main] if self.main else [])
        for path in paths:
            name = os.path.basename(path)
            if uses[name] == 1 and name not in texts and _is_quotable(path):
                with contextlib.suppress(OSError), open(path, "rb") as file:
                    texts[name] = _text.decode(file.read())
        return texts

    def quotes(self, finding: str) -> dict[str, str]:
        """The text at each place that is in one of those files."""
        names = "|".join(map(re.escape, self.texts))
        quotes = {}
        for place in re.finditer(rf"(?<!\S)({names}):(\d+)", finding):
            lines, number = self.texts.get(place[1], "").split("\n"), int(place[2])
            if 0 < number <= len(lines) and lines[number - 1].strip():
                quotes[place[0]] = lines[number - 1].strip()
        return quotes

    def parameter_names(self, kernel: str) -> list[str]:
        """The names of a kernel's parameters, if just one definition of it is plain to read."""
        bare = re.escape(kernel.partition("<")[0].rpartition("::")[2])
        definition = re.compile(rf"__global__[^;{{}}]*?\b{bare}\s*\(([^;{{}}#]*)\)\s*{{")
        found = [
            parameters
            for text in self.texts.values()
            if "__global__" in text
            for parameters in definition.findall(_text.without_comments(text))
        ]
        if len(found) != 1 or "..." in found[0]:
            return []
        parameters, count = found[0], 1
        while count:
            parameters, count = re.subn(_NESTED, " ", parameters)
        names = [re.search(r"[\w*&]\s*\b(\w+)\s*(=|$)", each) for each in parameters.split(",")]
        return [name[1] for name in names if name] if all(names) else []


_by_module: "weakref.WeakValueDictionary[int, Sources]" = weakref.WeakValueDictionary()
#: A kernel's findings are often read after its module has gone.
_lately_unloaded: collections.deque[Sources] = collections.deque(maxlen=32)


def remember(module: _driver.Module, image: bytes) -> Sources:
    """Note where the source of a newly loaded module is."""
    sources = _by_module[module.handle] = Sources(image)
    weakref.finalize(module, _lately_unloaded.append, sources).atexit = False
    return sources


def _as_written(symbol: re.Match[str]) -> str:
    from culet._base._demangle import demangle

    signature = demangle(symbol[0])
    return signature.name.text if signature else symbol[0]


def _reword(finding: str) -> tuple[str, dict[str, str]]:
    """The finding with the names of the source, and the text of each place in it."""
    module = re.search(_MODULE, finding)
    text = re.sub(_SYMBOL, _as_written, re.sub(_MODULE, "", finding))
    sources, kernel = module and _by_module.get(int(module[1])), re.match(_KERNEL, finding)
    if not sources:
        return text, {}
    if kernel and re.search(_ARGUMENT, text):
        names = sources.parameter_names(re.sub(_SYMBOL, _as_written, kernel[1]))
        named = {str(number): f", {name}" for number, name in enumerate(names, 1)}
        text = re.sub(_ARGUMENT, lambda argument: argument[0] + named.get(argument[1], ""), text)
    return text, sources.quotes(text)


def _with_quotes(text: str, quotes: dict[str, str]) -> str:
    return text + "".join(f"\n  {place}: {line[:_LONGEST_QUOTE]}" for place, line in quotes.items())


def describe_fault(logged: str) -> str:
    """The lines that the driver logged about a fault, in the words of the source."""
    return "\n".join(_with_quotes(*_reword(line)) for line in logged.split("\n"))


def _is_accepted(text: str, lines: Iterable[str]) -> bool:
    kind = re.search(_KIND, text)
    lists = " ".join(kinds for line in lines for kinds in re.findall(_IGNORED, line))
    return kind is not None and kind[1] in lists.replace(",", " ").split()


@contextlib.contextmanager
def filtered(action: Literal["error", "ignore"], *kinds: str) -> Iterator[None]:
    """Raise or ignore the findings of these kinds, which their texts name in brackets."""
    with warnings.catch_warnings():
        warnings.filterwarnings(action, rf"(?s).*\[({'|'.join(kinds)})\]", _driver.DeviceWarning)
        yield


def issue(findings: list[str]) -> None:
    """Warn of each finding at the user's line; of those that a loop repeats, only of the first."""
    distinct: dict[str, str] = {}
    for finding in findings:
        distinct.setdefault(
            re.sub(_INCIDENTAL, "", finding) + "".join(re.findall(_MODULE, finding)), finding
        )
    for finding in distinct.values():
        text, quotes = _reword(finding) if "\n" not in finding else (finding, {})
        if not _is_accepted(text, quotes.values()):
            gist = _with_quotes(re.sub(_INCIDENTAL, "", text), quotes)
            _warnings.warn_once_a_run(_with_quotes(text, quotes), _driver.DeviceWarning, gist)


_driver.set_reporters(describe_fault, issue)
