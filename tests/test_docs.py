"""The Python blocks of each page run in order, as one script."""

import re

import pytest

from tests.processes import CHECKOUT, run_script

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(CHECKOUT.glob("docs/*.md"))]
NO_ADVICE = "import snapshot, warnings; warnings.simplefilter('error', snapshot.SnapshotAdvice)"


def program_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(program_of, PAGES)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")  # Never the cluster that other tests share.
    monkeypatch.setenv("TESTS_AS_A_USER", "1")
    program = f"{NO_ADVICE}\n{program_of(page)}\nprint('the end')"
    assert run_script(tmp_path, program).count("the end") == 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
