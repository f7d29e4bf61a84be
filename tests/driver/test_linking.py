"""Which definition a name gets in a link, and what fat binaries give a load or a link."""

import functools
import subprocess

import numpy as np
import pytest

from culet import compiler, driver
from culet.driver import jit_input_type

pytestmark = pytest.mark.usefixtures("context")

HEADER = ".version 7.0\n.target sm_75\n.address_size 64\n"
KERNEL = """.visible .entry k(.param .u64 out) {
    .reg .b32 v; .reg .b64 p; ld.param.u64 p, [out]; %s st.u32 [p], v; ret;
}"""
CALL = KERNEL % "{ .param .b32 r; call (r), f, (); ld.param.b32 v, [r]; }"
READ = KERNEL % "ld.global.u32 v, [g];"
CALLER = ".extern .func (.param .b32 r) f();" + CALL
READER = ".extern .global .u32 g;" + READ


def function(linkage, value):
    return f"{linkage} .func (.param .b32 r) f() {{ st.param.b32 [r], {value}; ret; }}"


def variable(linkage, value):
    return f"{linkage} .global .u32 g = {value};"


def linked(*parts):
    linker = driver.Linker()
    for number, part in enumerate(parts):
        linker.add_data(HEADER + part, jit_input_type.PTX, f"part{number}")
    return linker.link_module()


def result(module):
    out = np.zeros(1, np.int32)
    module.get_function("k")(driver.Out(out), block=1)
    return out[0]


GIVE_3 = {
    "a later function": [CALLER, function(".visible", 3)],
    "an earlier function": [function(".visible", 3), CALLER],
    "a strong function after a weak one": [function(".weak", 2) + CALL, function(".visible", 3)],
    "a strong function before a weak one": [function(".visible", 3), function(".weak", 2) + CALL],
    "two weak functions": [CALLER, function(".weak", 3), function(".weak", 3)],
    "a part's own function": [function(".visible", 2), function("", 3) + CALL, function("", 4)],
    "a later variable": [READER, variable(".visible", 3)],
    "a strong variable": [variable(".weak", 2) + READ, variable(".visible", 3)],
    "a part's own variable": [variable(".visible", 2), variable("", 3) + READ, variable("", 4)],
    "a shared variable": [
        ".extern .shared .u32 s;" + KERNEL % "st.shared.u32 [s], 3; ld.volatile.shared.u32 v, [s];",
        ".visible .shared .u32 s;",
    ],
    "a call that no kernel reaches": [
        KERNEL % "mov.b32 v, 3;",
        ".extern .func f(); .visible .func h() { call f; ret; }",
    ],
}


@pytest.mark.parametrize("case", GIVE_3)
def test_a_name_gets_the_right_definition(case):
    assert result(linked(*GIVE_3[case])) == 3


MISTAKES = {
    "no function": ("'f'", CALLER),
    "no variable": ("'g'", READER),
    "no variable, though none is used": (
        "'g'",
        ".extern .global .u32 g;" + KERNEL % "mov.b32 v, 3;",
    ),
    "another space": ("'g'", READER, ".visible .const .u32 g = 3;"),
    "another part's own function": ("'f'", CALLER, function("", 3)),
    "two functions": ("'f'", CALLER, function(".visible", 3), function(".visible", 4)),
    "two variables": ("'g'", READER, variable(".visible", 3), variable(".visible", 4)),
    "two kernels": ("'k'", KERNEL % "mov.b32 v, 1;", KERNEL % "mov.b32 v, 2;"),
    "other parameters": ("'f'", CALLER, ".visible .func f(.param .b64 x) { ret; }"),
    "another size": ("'g'", READER, ".visible .global .u64 g;"),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_names_its_symbol(case):
    symbol, *parts = MISTAKES[case]
    with pytest.raises(driver.Error, match=symbol) as caught:
        linked(*parts)
    # NVIDIA's driver gives either for one and the same link.
    assert caught.value.name in ("CUDA_ERROR_INVALID_SOURCE", "CUDA_ERROR_UNKNOWN")


@pytest.mark.sim
def test_bad_ptx_is_refused_with_its_part_and_line_and_the_link_goes_on():
    linker = driver.Linker()
    linker.add_data(HEADER + CALLER, jit_input_type.PTX)
    with pytest.raises(driver.LogicError, match=r"second\.ptx, PTX line 4"):
        linker.add_data(HEADER + ".entry broken( {", jit_input_type.PTX, "second.ptx")
    linker.add_data(HEADER + function(".visible", 3), jit_input_type.PTX)
    assert result(linker.link_module()) == 3


ARCHITECTURE = 'extern "C" __global__ void k(int *out) { *out = __CUDA_ARCH__; }'


@functools.cache
def fatbin(*options, targets=("compute_75", "compute_80")):
    """A bare fat binary, whose kernel gives the architecture that it was compiled for."""
    codes = [f"-gencode=arch=compute_{each[-2:]},code={each}" for each in targets]
    return bytes(compiler.compile(ARCHITECTURE, options=[*codes, *options], target="fatbin"))


@pytest.mark.usefixtures("nvcc")
@pytest.mark.parametrize("packing", ["-compress=false", "-compress-all", "-compress-mode=speed"])
def test_a_fat_binary_runs_the_newest_ptx_that_the_device_can(packing):
    try:
        image = fatbin(f"-Xfatbin={packing}")
    except compiler.CompileError as error:
        if "compress-mode" not in error.stderr:
            raise
        pytest.skip("needs the nvcc of CUDA 12.8")
    wanted = 800 if driver.Context.get_device().compute_capability() >= (8, 0) else 750
    assert result(driver.module_from_buffer(image)) == wanted
    linker = driver.Linker()
    linker.add_data(image, jit_input_type.FATBINARY)
    assert result(linker.link_module()) == wanted


@pytest.mark.usefixtures("nvcc")
def test_ptx_that_is_too_new_for_the_simulator_is_passed_over(run_python, simulator):
    code = f"""
        import culet.autoinit, numpy as np
        from culet import driver
        module, out = driver.module_from_buffer({fatbin("-Xfatbin=-compress-all")!r}), np.int32([0])
        module.get_function("k")(driver.Out(out), block=1)
        print(out)
    """
    assert run_python(code, env={"CULET_SIM_CAPABILITY": "7.5"}).stdout == "[750]\n"


@pytest.mark.sim
@pytest.mark.usefixtures("nvcc")
def test_a_fat_binary_of_cubins_alone_is_refused_with_the_remedy():
    with pytest.raises(driver.UnsupportedImageError, match="code=compute_90"):
        driver.module_from_buffer(fatbin(targets=("sm_90",)))


@pytest.mark.sim
@pytest.mark.usefixtures("nvcc")
def test_no_damaged_byte_of_a_fat_binary_does_worse_than_raise():
    image, refused = fatbin("-Xfatbin=-compress-all"), 0
    for index in range(len(image)):
        damaged = bytearray(image)
        damaged[index] ^= 0xC1
        try:
            driver.module_from_buffer(damaged)
        except (driver.Error, ValueError):
            refused += 1
    assert refused > len(image) // 4


def test_an_object_file_links_by_its_ptx(nvcc, tmp_path):
    (tmp_path / "g.cu").write_text("__device__ int g = 3;")
    subprocess.run([nvcc, "-dc", "-arch=compute_75", "g.cu"], cwd=tmp_path, check=True)
    linker = driver.Linker()
    linker.add_data(HEADER + READER, jit_input_type.PTX)
    linker.add_file(tmp_path / "g.o", jit_input_type.OBJECT)
    assert result(linker.link_module()) == 3
