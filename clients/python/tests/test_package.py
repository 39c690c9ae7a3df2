"""The package as users get it. The installs need the package index."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from servers import ROOT

PACKAGE = ROOT / "clients/python"
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
# Each of these needs a redis-py that is not the newest.
NEIGHBOURS = ["limits[redis]==5.8.0", "arq==0.26.3"]


def run(*command, **options):
    result = subprocess.run(command, text=True, capture_output=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def a_wheel(folder):
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, PACKAGE)
    return folder / "weir_client-0.4.0-py3-none-any.whl"


def a_git_url(folder):
    """A repository laid out as Weir's is, with the files as they are now."""
    shutil.copytree(
        PACKAGE, folder / "clients/python", ignore=shutil.ignore_patterns("__pycache__")
    )
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Weir"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}#subdirectory=clients/python"


@pytest.mark.parametrize(("source", "neighbours"), [(a_wheel, NEIGHBOURS), (a_git_url, [])])
def test_a_fresh_install_runs_the_example_in_the_readme(server, tmp_path, source, neighbours):
    python = tmp_path / "venv/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    run(
        *PIP,
        "--python",
        python,
        "install",
        "--no-compile",
        source(tmp_path / "source"),
        *neighbours,
    )
    [installed] = tmp_path.glob("venv/lib/*/site-packages")
    assert (installed / "weir_client/py.typed").exists()
    assert (installed / "limits").exists() == any(installed.glob("redis-5.*")) == bool(neighbours)

    [example] = re.findall(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.S)
    environment = os.environ | {"REDIS_URL": server.url}
    output = run(python, "-I", "-c", example, cwd=tmp_path, env=environment)
    assert re.fullmatch(r"(go ahead\n){2}wait \d+ s\n88500 tokens left\n1000 allowed\n", output)
    assert server.used("tokens:1") == 1500
