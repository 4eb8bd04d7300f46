"""Fuzz the whole server command with atheris: `python -m tests.pulse.fuzz_server -max_total_time=600`."""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tollbook"]):
    from tests.pulse.hostile import Bench

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(sys.argv, Bench(Path(folder)).feed)
        atheris.Fuzz()
