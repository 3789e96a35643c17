"""Compiling the C++ for this processor, once, and keeping it where Python keeps bytecode."""

import ctypes
import logging
import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path

from clbench.core.hashing import digest

SOURCES = [Path(__file__).with_name(name) for name in ("llama.cpp", "arithmetic.h")]
FLAGS = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast", "-fno-math-errno"]

log = logging.getLogger("clbench")


@cache
def library() -> ctypes.CDLL | None:
    try:
        return compiled([*shlex.split(os.environ.get("CXX") or "c++"), *FLAGS])
    except (OSError, subprocess.CalledProcessError) as error:
        log.info("no working C++ compiler, so this small model runs at about half its speed")
        log.debug("%s", getattr(error, "stderr", error))
        return None


def compiled(compiler: list[str]) -> ctypes.CDLL:
    def call(*arguments: object) -> str:
        command = [*compiler, *map(str, arguments)]
        return subprocess.run(command, input="", capture_output=True, text=True, check=True).stdout

    # The macros name the compiler and the processor's instructions, for hosts that share a disk.
    macros = sorted(call("-dM", "-E", "-x", "c++", "-").splitlines())
    key = digest(compiler, macros, [source.read_text("utf-8") for source in SOURCES])[:16]
    kept = Path(cache_from_source(__file__)).with_name(f"llama-{key}.so")
    with suppress(OSError):
        return ctypes.CDLL(str(kept))
    with suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
    home = kept.parent if os.access(kept.parent, os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=home) as folder:
        built = Path(folder, kept.name)
        call("-shared", "-fPIC", SOURCES[0], "-o", built)
        return ctypes.CDLL(str(built.replace(kept) if home else built))
