"""One suite, two devices: the GPU where there is one, and the simulator otherwise."""

import gc
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from culet import _driver, driver

from .sim_hooks import simulator  # noqa: F401
from .toolchain import announced_fallback, nvcc, pytest_runtest_call  # noqa: F401


def _open_device():
    try:
        driver.init()
    except driver.RuntimeError:
        if os.environ.get("CULET_DRIVER"):
            raise
        os.environ["CULET_DRIVER"] = "sim"  # child processes inherit it
        driver.init()


def _is_simulated():
    return os.environ.get("CULET_DRIVER") == "sim"


def _is_under_memcheck():
    signs = ("CULET_UNDER_SANITIZER", "NV_SANITIZER_INJECTION_")
    return any(name.startswith(signs) for name in os.environ)


def pytest_configure():
    # A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C need it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # For the processes that tests start. By its text, since naming its class would import culet.
    filters = os.environ.get("PYTHONWARNINGS", ""), "error:missing wait"
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    # Or JAX takes most of the device's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    _open_device()


def pytest_report_header():
    kind = "the simulator" if _is_simulated() else "a GPU"
    return f"culet runs on {kind}: {driver.Device(0).name()}"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and _is_simulated():
        pytest.skip("needs a real GPU")
    if item.get_closest_marker("sim") and not _is_simulated():
        pytest.skip("needs the simulator: run with CULET_DRIVER=sim")
    if (marker := item.get_closest_marker("no_memcheck")) and _is_under_memcheck():
        pytest.skip(f"compute-sanitizer {marker.args[0]}")
    if "gate" in item.fixturenames and _is_under_memcheck():  # The tool still checks its kernels.
        reason = "compute-sanitizer at times waits for a running kernel"
        failures = pytest.RaisesExc(
            (AssertionError, pytest.fail.Exception),
            check=lambda failure: not str(failure).startswith("Timeout"),
        )
        item.add_marker(pytest.mark.xfail(reason=reason, raises=failures))


@pytest.fixture(scope="session")
def context():
    """The primary context, pushed and made the default as `culet.autoinit` does."""
    primary = driver.Device(0).retain_primary_context()
    primary.push()
    _driver.set_default_context(primary)
    return primary


@pytest.fixture
def own_context(context):
    """A pushed context for one test, whose arrays come from a pool on either device."""
    pooling = _driver.set_pooling(True)
    own = driver.Device(0).make_context()
    driver.get_default_pool()
    _driver.set_pooling(pooling)
    yield own
    own.detach()


@pytest.fixture
def much_memory(context, tmp_path_factory):
    """Workers share the device, so they take turns at gigabytes, and their pools keep none."""
    fcntl = pytest.importorskip("fcntl")
    with open(tmp_path_factory.getbasetemp().parent / "much_memory.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        gc.collect()
        driver.get_default_pool().free_held()


@pytest.fixture(scope="session")
def run_python():
    """Run code in a new interpreter on the same kind of device. None in `env` unsets a name."""

    def run(code, env=None, timeout=60):
        merged = {**os.environ, **(env or {})}
        return subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env={name: value for name, value in merged.items() if value is not None},
            capture_output=True,
            text=True,
            timeout=timeout,
            check=False,
        )

    return run
