"""Check that the installed package has each file of the source, and that its modules import.

Run it with the Python of an environment that holds the wheel and no extra. Its argument is the
kernels that must be in use: `native` or `portable`.
"""

import doctest
import runpy
import subprocess
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
INSTALLED = Path(sysconfig.get_path("purelib"))
missing_optional = runpy.run_path(str(ROOT / "tests" / "optional.py"))["missing_optional"]


def main():
    listing = subprocess.check_output(["git", "ls-files", "constrained*"], cwd=ROOT, text=True)
    sources = [Path(line) for line in listing.splitlines()]
    if absent := [str(path) for path in sources if not (INSTALLED / path).exists()]:
        sys.exit(f"The wheel lacks {', '.join(absent)}")

    modules = [
        ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        for path in sources
        if path.suffix == ".py" and path.stem != "__main__"
    ]
    imported = 0
    for module in modules:
        try:
            import_module(module)
            imported += 1
        except Exception as error:
            if not missing_optional(error) or module in ("constrained", "constrained.cli"):
                raise
    print(f"Imported {imported} modules. The other {len(modules) - imported} need an extra.")

    kernels = import_module("constrained.kernels").keep_ids.__module__
    if kernels != f"constrained.kernels.{sys.argv[1]}":
        sys.exit(f"The kernels in use are {kernels}")
    if doctest.testmod(import_module("constrained.processor")).failed:
        sys.exit("The processor's example fails")


main()
