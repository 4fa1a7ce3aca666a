"""The built wheel works away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path


def test_the_demo_and_the_model_list_run_from_a_wheel(tmp_path):
    root = Path(__file__).resolve().parents[2]
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, root], check=True)
    (wheel,) = tmp_path.glob("fractmorph-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    code = "import fractmorph.cli as c; print(c.__file__); c.main(['models']); c.main(['demo', '-o', 'out'])"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment, errors="replace")
    assert printed.startswith(str(tmp_path / "site"))
    assert "ACDC" in printed
    assert (tmp_path / "out" / "report.html").exists()
