import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for example in examples(page):
        if re.search(r"^(import|from) (torch|stable_baselines3)", example, re.MULTILINE):
            pytest.importorskip("torch", reason=f"the rest of {page.name} needs PyTorch: run make test-all")
        exec(compile(example, page.name, "exec"), vars(module))


def test_links_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_links_to_sections_lead_somewhere():
    def sections(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    links = [
        (page.parent / target if target else page, section)
        for page in PAGES
        for target, section in re.findall(
            r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8")
        )
    ]
    assert links and [(page.name, section) for page, section in links if section not in sections(page)] == []
