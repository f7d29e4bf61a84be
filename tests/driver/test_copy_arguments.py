"""What copies and fills say of an argument that is missing, read-only or has gaps."""

from types import SimpleNamespace

import numpy as np
import pytest

from culet import driver, gpuarray

pytestmark = pytest.mark.usefixtures("context")

WRITES = {
    "memcpy_htod": lambda target: driver.memcpy_htod(target, bytes(8)),
    "memcpy_dtod": lambda target: driver.memcpy_dtod(target, driver.to_device(bytes(8)), 8),
    "memcpy_peer": lambda target: driver.memcpy_peer(target, driver.to_device(bytes(8)), 8),
    "memset_d8": lambda target: driver.memset_d8(target, 0, 8),
}
PITCHED_WRITES = {
    "memset_d2d8": lambda target: driver.memset_d2d8(target, 2, 0, 1, 4),
    "memcpy_atod": lambda target: driver.memcpy_atod(
        target, driver.np_to_array(np.zeros((1, 8), np.uint8), "C"), 0, 1
    ),
}
READS = {
    "memcpy_dtoh": lambda source: driver.from_device(source, 8, np.uint8),
    "memcpy_dtod": lambda source: driver.memcpy_dtod(driver.mem_alloc(8), source, 8),
    "memcpy_peer": lambda source: driver.memcpy_peer(driver.mem_alloc(8), source, 8),
}


@pytest.fixture
def ones():
    return gpuarray.to_gpu(np.ones(16, np.uint8))


def read_only(array):
    """The same memory as another library's array, which must not be written."""
    interface = array.__cuda_array_interface__ | {"data": (array.ptr, True)}
    return SimpleNamespace(__cuda_array_interface__=interface)


@pytest.mark.parametrize(("role", "uses"), [("destination", WRITES), ("source", READS)])
def test_a_view_with_gaps_is_a_warning(ones, role, uses):
    for name, use in uses.items():
        with pytest.warns(UserWarning, match=f"{name}: the {role} .* not contiguous") as caught:
            use(ones[::2])
        assert [each.filename for each in caught] == [__file__]


@pytest.mark.filterwarnings("error")
def test_a_pitch_may_step_over_the_gaps(ones):
    PITCHED_WRITES["memset_d2d8"](ones[::2])
    assert ones.get()[:8].tolist() == [0, 1] * 4


@pytest.mark.parametrize("borrow", [lambda array: array, gpuarray.asarray], ids=["theirs", "ours"])
def test_a_read_only_array_is_read_but_not_written(ones, borrow):
    for read in READS.values():
        read(borrow(read_only(ones)))
    for name, write in (WRITES | PITCHED_WRITES).items():
        with pytest.raises(ValueError, match=f"{name}: the destination is read-only"):
            write(borrow(read_only(ones)))
    assert ones.get().all()


@pytest.mark.parametrize(
    "name",
    [
        *(name for name in driver.__all__ if name.startswith(("memcpy_", "memset_"))),
        *("ArgumentHandler", "In", "Out", "InOut"),
        *("PagelockedHostAllocation", "AlignedHostAllocation"),
        *("RegisteredHostMemory", "ManagedAllocation"),
    ],
)
def test_a_missing_argument_names_the_function(name):
    with pytest.raises(TypeError, match=rf"^{name}\(\) missing"):
        getattr(driver, name)()
