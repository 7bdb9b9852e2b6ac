import shutil

from tests.compat.corpus import FIXTURES
from tests.processes import run_script


def test_a_range_loop_resumes_with_its_variables_and_program_state(tmp_path):
    shutil.copytree(FIXTURES / "format-2" / "range-store", tmp_path / "store")
    printed = run_script(tmp_path, "from tests.compat.format_2 import run; print(run('store', 5))")
    assert printed == "([10, 11, 12, 13, 14], 5)\n"
