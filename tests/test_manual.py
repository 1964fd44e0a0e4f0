"""The examples and the manual's code samples run, and the manual builds."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import spatialkernel as sk

from .public import FUNCTIONS

ROOT = Path(__file__).parent.parent
SAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    p
    for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in p.read_text("utf-8")
]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example_draws_its_picture(script, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / f"{script.stem}.png").stat().st_size > 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_samples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for sample in SAMPLE.findall(page.read_text("utf-8")):
        exec(compile(sample, page.name, "exec"), namespace)
    assert sk in namespace.values()


def test_the_site_builds_with_every_public_name(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "mkdocs", "build", "-q", "-d", tmp_path], cwd=ROOT, check=True
    )
    reference = (tmp_path / "api" / "index.html").read_text("utf-8")
    assert [name for name in FUNCTIONS if f'id="spatialkernel.{name}"' not in reference] == []


def test_importing_loads_no_heavy_library():
    code = "import sys, xarray; old = {*sys.modules}; import spatialkernel\n"
    code += "print(*{*sys.modules} - old)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    packages = {name.partition(".")[0] for name in loaded.stdout.split()}
    assert packages - set(sys.stdlib_module_names) == {"spatialkernel", "lazy_loader"}
