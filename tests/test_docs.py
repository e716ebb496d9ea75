"""Runs every `python` block of the manual. A page's blocks share a namespace, and may use `await`."""

import ast
import inspect
import re
from pathlib import Path

import pytest

from tests.system import environment
from turnkeep.demo.app import app
from turnkeep.demo.tenant import demo_tenant

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
async def test_the_examples_run(page, settings_on, monkeypatch, tmp_path, turnkeep):
    settings = settings_on("sqlite")
    for name, value in environment(settings).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    async with app.running(settings) as chats:
        await demo_tenant(chats)
        namespace = {"__name__": "example"}
        for example in examples(page):
            ran = eval(compile(example, page.name, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), namespace)
            if inspect.iscoroutine(ran):
                await ran
        for name, test in namespace.items():
            if name.startswith("test_"):
                await test(turnkeep)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    assert [file for file, _ in links if not (page.parent / file).exists()] == []
    assert [to for file, to in links if to and to not in anchors(page.parent / (file or page.name))] == []
