"""The installed vLLM, which may have an environment of its own."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from innerpond_serving.engines import fit
from innerpond_serving.engines.gpus import Card


def program() -> str | None:
    folders = [str(Path(sys.executable).parent), os.environ.get("PATH", "")]
    return shutil.which("vllm", path=os.pathsep.join(folders))


def why_unusable(cards: Sequence[Card]) -> str | None:
    is_asked_for = os.environ.get("VLLM_ENABLE_CUDA_COMPATIBILITY", "").lower() in ("1", "true")
    is_on_path = "/compat" in os.environ.get("LD_LIBRARY_PATH", "")
    return fit.why_too_old(cards, _cuda_version(), has_compatibility=is_asked_for or is_on_path)


def _cuda_version() -> int | None:
    """Read from PyTorch's files, since importing it takes many seconds."""
    found = program()
    if found is None:
        return None
    prefix = Path(found).resolve().parent.parent
    for file in prefix.glob("lib/python*/*-packages/torch/version.py"):
        version = re.search(r"^cuda\b.*= ['\"](\d+)\.", file.read_text(encoding="utf-8"), re.MULTILINE)
        if version:
            return int(version[1])
    return None
