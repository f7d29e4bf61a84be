import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def results(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import results

    return results


@pytest.mark.usefixtures("context")
@pytest.mark.no_memcheck("checks no child process, and can make Nsight Compute fail in one")
def test_the_quick_mode_checks_and_measures_every_row(run_python, tmp_path):
    path = tmp_path / "results.json"
    child = run_python(
        f"""
import runpy, sys
sys.path.insert(0, {str(ROOT)!r})
sys.argv[1:] = ["--quick", "--json", {str(path)!r}]
runpy.run_module("benchmarks", run_name="__main__")
""",
        env={"CULET_POOL": "1"},
        timeout=240,
    )
    assert child.returncode == 0, child.stdout + child.stderr
    rows = json.loads(path.read_text())["results"]
    rows = [row for row in rows if row["skipped"] != "needs cuFFT"]
    needs_a_gpu = ("profiling", "frameworks", "hopper")  # or their rivals do
    unmeasured = [row for row in rows if not row["figures"] and row["group"] not in needs_a_gpu]
    assert [row["name"] for row in unmeasured] == ["launch on PyTorch tensors"]


@pytest.mark.parametrize(
    ("unit", "bound", "ratio", "outcome"),
    [
        ("µs", 0.5, 0.5, "met"),
        ("µs", 0.4, 0.5, "missed"),
        ("GB/s", 0.25, 0.25, "met"),
        ("GB/s", 0.4, 0.25, "missed"),
    ],
)
def test_a_row_is_held_to_the_better_peer(results, unit, bound, ratio, outcome):
    figures = {"culet": 2, "CuPy": 4, "PyTorch": 8, "C": 1}
    row = results.Result("host", "row", unit, [results.Target(bound)], figures=figures)
    assert [(each.ratio, each.outcome) for each in row.verdicts()] == [(ratio, outcome)]


def test_a_run_of_some_rows_leaves_the_others_on_the_page(results):
    from benchmarks import page

    def run(**figures):
        rows = [
            results.Result("host", name, "µs", [], figures={"culet": x})
            for name, x in figures.items()
        ]
        return results.Run({"GPU": "one"}, rows)

    assert page.merge([run(a=1, b=2), run(a=3, c=4)]) == run(a=3, b=2, c=4)


def test_every_group_has_a_place_on_the_page(results):
    from benchmarks import groups, page

    sections = {match[2] for match in page.SECTION.finditer(page.PAGE.read_text("utf-8"))}
    assert sections == {"machine", "summary", *groups.GROUPS}


def test_a_target_is_not_met_by_the_absence_of_its_rival(results):
    row = results.Result("host", "row", "µs", [results.Target(1)], figures={"culet": 2})
    assert row.verdicts()[0].outcome == "no rival"


def test_the_page_claims_no_point_of_a_sweep_at_which_no_peer_ran(results):
    from benchmarks import page

    def point(name, **figures):
        place = results.Point("sum", "packed", 1024)
        return results.Result("sweeps", name, "GB/s", [results.Target(0.909)], place, figures)

    run = results.Run({}, [point("won", culet=2, CuPy=1), point("alone", culet=2)])
    text = page.fill("<!-- generated: sweeps -->\n<!-- end -->", run)
    assert "At 1 of 2 points" in text and "| alone" in text
