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


DAMAGE_PROGRAM = """
import pathlib, sys
import numba
from trm.jit import compile_loop

directory = pathlib.Path(sys.argv[1])
numba.config.CACHE_DIR = str(directory / "cache")
sys.path.append(str(directory))
from plain import add_one

def count_compilations():
    function = compile_loop()(add_one)
    assert function(1) == 2
    return len(function.stats.cache_misses)

def zero_machine_code(content):
    start = content.index(b"add_one")
    return content[:start] + bytes(7) + content[start + 7 :]

counts = [count_compilations()]
for suffix, damage in [
    ("nbi", lambda content: b""),
    ("nbi", lambda content: content[:-9]),
    ("nbc", lambda content: content[:-9]),
    ("nbc", zero_machine_code),
]:
    (path,) = directory.rglob(f"*.{suffix}")
    path.write_bytes(damage(path.read_bytes()))
    counts += [count_compilations(), count_compilations()]
path.unlink()
path.mkdir()  # the entry cannot be written, even by root
counts.append(count_compilations())
print(*counts)
"""


def test_damaged_cache_is_rebuilt_and_unwritable_cache_is_skipped(tmp_path):
    (tmp_path / "plain.py").write_text("def add_one(x):\n    return x + 1\n")
    assert run_python(DAMAGE_PROGRAM, tmp_path).split() == "1 1 0 1 0 1 0 1 0 1".split()
