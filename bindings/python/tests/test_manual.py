import importlib
import inspect
import re

import pytest
from manual import PAGES, ROOT, blocks, run_page

import foldsmith

SIGNATURE_BLOCKS = [block for page in PAGES for block in blocks(page, "signature")]
SIGNATURES = re.findall(r"foldsmith\.(\w+)(\(.*?\))", "".join(SIGNATURE_BLOCKS), re.DOTALL)


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore::FutureWarning:torch", "ignore:The .grad attribute"
)
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_examples_run(page):
    assert run_page(page)["x"].shape


@pytest.mark.parametrize(("name", "parameters"), SIGNATURES)
def test_the_signatures_are_the_functions(name, parameters):
    stated = inspect.signature(eval(f"(lambda {parameters[1:-1].removesuffix(', ...')}: None)"))
    actual = list(inspect.signature(getattr(foldsmith, name)).parameters.values())
    if parameters.endswith("...)"):
        actual = [parameter for parameter in actual if parameter.name not in ("order", "threads", "target")]
    assert list(stated.parameters.values()) == [p.replace(annotation=inspect.Parameter.empty) for p in actual]


@pytest.mark.parametrize("name", ["foldsmith", "foldsmith.expr", "foldsmith.torch"])
def test_whatever_looks_public_is(name):
    module = importlib.import_module(name)
    shown = {key for key, value in vars(module).items() if not key.startswith("_") and not inspect.ismodule(value)}
    assert shown <= set(module.__all__)


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = ((ROOT / page).parent / path if path else ROOT / page).read_text(encoding="utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings)]
