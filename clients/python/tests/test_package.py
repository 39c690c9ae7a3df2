"""The package as users get it. `make test-package` runs this, and it needs the package index."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from servers import ROOT

PACKAGE = ROOT / "clients/python"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
# An optimised build would take minutes. `make dist` makes that one.
QUICK_BUILD = {
    "MATURIN_PEP517_ARGS": "--profile dev",
    "CARGO_TARGET_DIR": str(ROOT / "target/wheel"),
}


def run(*command, env=os.environ | QUICK_BUILD, **options):
    result = subprocess.run(command, text=True, capture_output=True, env=env, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def a_git_url(folder):
    """A repository with Weir's files as they are now."""
    listing = run("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).exists(), listing.splitlines()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Weir"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}#subdirectory=clients/python"


@pytest.mark.timeout(1200)
def test_an_install_from_a_git_url_runs_the_example_in_the_readme(server, tmp_path):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(*PIP, "--python", python, "install", "--no-compile", a_git_url(tmp_path / "source"))
    [installed] = tmp_path.glob("venv/lib/*/site-packages")
    assert {it.name.partition("-")[0] for it in installed.iterdir()} == {"weir_client"}
    for name in ["py.typed", "_native.pyi", "_native.abi3.so"]:
        assert (installed / "weir_client" / name).exists()
    assert "cp310-abi3" in next(installed.glob("*.dist-info/WHEEL")).read_text()

    [example] = re.findall(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.S)
    environment = os.environ | {"REDIS_URL": server.url}
    output = run(python, "-I", "-c", example, cwd=tmp_path, env=environment)
    assert re.fullmatch(r"(go ahead\n){2}wait \d+ s\n88500 tokens left\n1000 allowed\n", output)
    assert server.used("tokens:1") == 1500
