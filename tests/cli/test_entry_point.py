"""The installed command puts off some imports, which must still work when they are wanted."""

import subprocess
import sys

from fitline import examples

PROGRAM = """
import sys, fitline_command
try:
    fitline_command.main()
finally:
    assert not {"numpy.f2py.f2py2e", "fitline.checkup.checklist"} & set(sys.modules)
    from numpy.testing import assert_allclose
    assert_allclose(1, 1)
"""


def test_a_table_alone_loads_no_checks_and_no_fortran_tools():
    words = ["fit", examples.path("houses"), "price ~ size", "--no-check"]
    done = subprocess.run([sys.executable, "-c", PROGRAM, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "7.600" in done.stdout
