"""The release that this code is compared with: its own source, launcher and pinned environment."""

import shutil
import subprocess
import sys
import urllib.error
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from benchmarks.load import rig

COMMIT = "e9ab89b"
_REPOSITORY = Path(__file__).parents[2]
_LATER_ROUTE = "/v1/files"


def install() -> Path:
    """Installs the release, and returns its launcher. Only the first call needs the history and a network."""
    folder = platformdirs.user_cache_path("innerpond") / "releases" / COMMIT
    source = folder / "source"
    venv = folder / "venv"
    done = folder / "installed"
    if not done.exists():
        export(_REPOSITORY, COMMIT, source)
        uv = Path(sys.executable).with_name("uv")
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, venv], check=True)
        options = ("--constraint", source / "constraints.txt", "--compile-bytecode")  # as `make setup` does
        subprocess.run([uv, "pip", "install", "--quiet", "--python", venv, *options, source], check=True)
        done.touch()
    return venv / "bin" / "innerpond"


def export(repository: Path, commit: str, folder: Path) -> None:
    try:
        archive = subprocess.run(["git", "archive", commit], cwd=repository, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise SystemExit(
            f"The comparison with the release needs git, and commit {commit} in this folder's history. "
            "In a shallow clone, run `git fetch --unshallow`. "
            "`--only at-once proxy relay cap` runs the parts that need no release."
        ) from None
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)


@contextmanager
def gateway(folder: Path, upstream: rig.Server, slots: int, places: int) -> Iterator[rig.Server]:
    # A path inherited from the shell would put this checkout's packages before the release's.
    command = ("env", "-u", "PYTHONPATH", install(), "serve")
    with rig.gateway(folder, upstream, command, slots, places, panel=None) as server:
        confirm(server)
        yield server


def confirm(server: rig.Server) -> None:
    """Checks that the replica runs the release's code, since Ray starts it apart from the launcher."""
    try:
        server.get(_LATER_ROUTE)
    except urllib.error.HTTPError as error:
        if error.code == 404:
            return
        raise
    raise RuntimeError(f"This server has {_LATER_ROUTE}, so it is not running the release's code.")
