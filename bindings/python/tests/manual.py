"""The manual's Python blocks. A word after the language marks one that is not a plain example."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[3]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


def blocks(page, kind=""):
    fence = f"```python {kind}".strip()
    return re.findall(rf"^{fence}\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_page(page, kind=""):
    """Runs a page's blocks as one program, and returns what it defines."""
    names = {}
    for block in blocks(page, kind):
        exec(compile(block, page, "exec"), names)  # noqa: S102
    return names
