"""Builds and runs programs on the library of the last cargo build, laid out as scripts/install-c would."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIBRARY = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "libunjit_c.so"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
#: With a runner such as "valgrind --leak-check=full", programs are built without AddressSanitizer.
RUNNER = os.environ.get("UNJIT_TEST_RUNNER", "").split()


def lay_out(prefix: Path) -> Path:
    shutil.copytree(ROOT / "capi/include", prefix / "include")
    shutil.copytree(ROOT / "capi/cmake", prefix / "lib/cmake/unjit")
    shutil.copy(LIBRARY, prefix / "lib/libunjit.so")
    return prefix


def build(prefix: Path, compiler: list[str], *sources: Path) -> Path:
    """AddressSanitizer replaces the library's allocator too, so it finds a leak or a double free on either side."""
    checks = [] if RUNNER else ["-fsanitize=address"]
    unjit = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lunjit"]
    program = prefix / sources[-1].stem
    subprocess.run([*compiler, *checks, "-pthread", *sources, "-o", program, *unjit], cwd=prefix, check=True)
    return program


def printed(program: Path, *arguments) -> str:
    return subprocess.check_output([*RUNNER, program, *arguments], text=True)
