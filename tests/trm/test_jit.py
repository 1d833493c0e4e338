from tests.helpers.python_process import run_python

MODULE_SOURCE = """
import constants
from trm.jit import compile_loop

@compile_loop([constants])
def add_offset(x):
    return x + constants.OFFSET
"""
PROGRAM = """
import logging, sys
sys.dont_write_bytecode = True
logging.getLogger("trm").setLevel(logging.INFO)
logging.basicConfig(stream=sys.stdout)
sys.path.append(sys.argv[1])
import module
print(module.add_offset(1), module.add_offset(1.5), "numba.np.linalg" in sys.modules)
"""


def test_cache_loads_without_the_compiler_until_a_dependency_changes(tmp_path):
    def run_with_offset(offset):
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}")
        output = run_python(PROGRAM, tmp_path)
        return output.count("Compiling"), output.splitlines()[-1]

    (tmp_path / "module.py").write_text(MODULE_SOURCE)
    assert run_with_offset(1) == (1, "2 2.5 True")
    assert run_with_offset(1) == (0, "2 2.5 False")
    assert run_with_offset(2) == (1, "3 3.5 True")
