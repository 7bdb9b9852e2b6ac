"""
Ray's objects and nameless classes of the main script, in the driver and inside an actor.

The behaviours are the `check_` functions in `scripts/`. Those of one script share its clusters.
"""

from pathlib import Path

import pytest

from tests.actors.scripts.checks import PASSED, checks_in, outcome_of
from tests.processes import run_script

pytestmark = pytest.mark.slow

SCRIPTS = Path(__file__).parent / "scripts"
EDITED = (SCRIPTS / "edited.py").read_text()
MANAGED = (SCRIPTS / "managed.py").read_text()


@pytest.fixture(scope="module")
def edited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("edited")
    run_script(folder, EDITED, "save", name="first.py")
    run_script(folder, EDITED.replace('"old"', '"new"'), "load", name="renamed.py")
    return folder


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("managed")
    run_script(folder, MANAGED)
    return folder


@pytest.mark.parametrize("check", checks_in(EDITED))
def test_after_the_script_is_edited_and_renamed(edited, check):
    if (outcome := outcome_of(check, edited)) != PASSED:
        pytest.fail(outcome, pytrace=False)


@pytest.mark.parametrize("check", checks_in(MANAGED))
def test_when_an_actor_saves_and_loads(managed, check):
    if (outcome := outcome_of(check, managed)) != PASSED:
        pytest.fail(outcome, pytrace=False)
