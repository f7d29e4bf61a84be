"""Threads that first use culet at the same time cannot deadlock on Python's import locks.

Importing `package.part` locks the part and then the package, while a package that imports its parts
locks them in the other order. So a part is only ever imported after its package.
"""

import ast
import pkgutil
import re
import typing
from pathlib import Path

import numpy.typing
import pytest

import culet
from culet import driver

ROOT = Path(culet.__file__).parent
GATHERING = [
    f"culet.{path.parent.name}"
    for path in ROOT.glob("*/__init__.py")
    if re.search(rf"^from culet\.{path.parent.name}\b", path.read_text(), re.MULTILINE)
]
PUBLIC = [each.name for each in pkgutil.iter_modules([ROOT]) if not re.match("_|lib", each.name)]

WATCH = f"""
import sys
def watch(event, arguments):
    package = event == "import" and arguments[0].rpartition(".")[0]
    if package in {GATHERING} and package not in sys.modules:
        print(arguments[0])
sys.addaudithook(watch)
"""


@pytest.mark.parametrize("name", [*PUBLIC, "fuse", "capture"])
def test_a_public_module_imports_a_package_before_its_parts(name, run_python):
    done = run_python(f"{WATCH}from culet import {name}")
    assert (done.stdout, done.stderr) == ("", "")


def test_a_function_imports_another_packages_part_through_that_package():
    assert "culet.compiler" in GATHERING
    direct = [
        f"{path.relative_to(ROOT)}: {node.module}"
        for path in ROOT.rglob("*.py")
        for function in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.ImportFrom)
        if node.module.rpartition(".")[0] in set(GATHERING) - {f"culet.{path.parent.name}"}
    ]
    assert direct == []


def test_many_threads_may_each_be_the_first(run_python):
    done = run_python("""
        import sys, time
        from concurrent.futures import ThreadPoolExecutor
        sys.addaudithook(lambda event, _: event == "import" and time.sleep(0.001))
        uses = ["culet.capture", "culet.timeit", "culet.fuse", "import pycuda.gpuarray"]
        uses += [f"import culet.{name}" for name in "scan curandom tools texture autoinit".split()]
        uses += ["import culet.compiler", "import culet.elementwise"]
        import numpy
        with ThreadPoolExecutor(len(uses)) as pool:
            list(pool.map(lambda use: exec(f"import culet; {use}", {}), uses))
    """)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_thread_may_import_from_the_alias_while_another_is_making_it(run_python):
    done = run_python("""
        import sys, threading
        second = threading.Thread(target=__import__, args=["pycuda.driver"])
        def watch(event, arguments):
            if event == "import" and arguments[0] == "culet":
                second.start()
                second.join(0.1)
        sys.addaudithook(watch)
        import pycuda
        second.join()
    """)
    assert (done.returncode, done.stderr) == (0, "")


def test_threads_that_import_one_aliased_module_all_get_the_real_one(run_python):
    done = run_python("""
        import sys, time, pycuda
        from concurrent.futures import ThreadPoolExecutor
        sys.addaudithook(lambda event, _: event == "import" and time.sleep(0.001))
        def first_use(turn):
            time.sleep(0.003 * turn)
            from pycuda.compiler import SourceModule
        list(ThreadPoolExecutor(4).map(first_use, range(4)))
        print(sys.modules["pycuda.compiler"].__spec__.name)
    """)
    assert (done.stdout, done.stderr) == ("culet.compiler\n", "")


@pytest.mark.parametrize(
    ("module", "call"),
    [
        ("_fft", "np.nansum(x)"),
        ("_nans", "np.nansum(x)"),
        ("_scatter", "np.add.at(x, [0], 1) or x[0]"),
        ("_products", "x @ x"),
        ("_searching", "x.searchsorted(2)"),
        ("_matrices", "np.eye(2, dtype=int, like=x).trace()"),
    ],
)
def test_what_many_programs_never_use_is_imported_at_its_first_use(module, call, run_python):
    done = run_python(f"""
        import sys, numpy as np, culet.autoinit
        from culet import gpuarray
        x = gpuarray.ones(2, np.int32)
        print("culet._array.{module}" in sys.modules, {call})
    """)
    assert done.stdout == "False 2\n", done.stderr


def test_numpys_table_does_not_depend_on_what_was_imported(run_python):
    done = run_python("""
        import importlib, pkgutil
        from culet import _array
        table = _array._numpy_functions.implemented()
        known = set(table)
        for each in pkgutil.iter_modules(_array.__path__):
            importlib.import_module(f"culet._array.{each.name}")
        print(set(table) - known)
    """)
    assert done.stdout == "set()\n", done.stderr


def test_a_method_that_has_been_used_still_works_at_exit(run_python):
    done = run_python("""
        import culet.autoinit
        from culet import gpuarray
        class Last:
            x = gpuarray.ones((2, 3), "i4")
            def __del__(self):
                print(self.x.diagonal().shape)
        last = Last()
        last.x.diagonal()
    """)
    assert (done.stdout, done.stderr) == ("(2,)\n", "")


def test_annotations_resolve_though_numpys_typing_is_imported_late():
    hints = typing.get_type_hints(driver.pagelocked_empty)
    assert hints["dtype"] == numpy.typing.DTypeLike
