"""The site: README.md and the pages here, with navigation and an API reference added to them."""

import importlib
import re
import shutil
from importlib.metadata import version as get_version
from pathlib import Path

from sphinx.ext.napoleon import GoogleDocstring

ROOT = Path(__file__).parents[1]
SECTIONS = "guides", "environments", "agents", "reference", "results"
PUBLIC = "autobid_env", "autobid_env.data", "autobid_agents"
RESULTS = (
    "autobid_env.evaluation.results.Table",
    "autobid_env.evaluation.results.Row",
    "autobid_env.evaluation.payoff_table.PayoffTable",
)

project = html_title = "autobid-env"
release = get_version(project)
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
exclude_patterns = [".*"]  # or it would search .venv
smartquotes = False  # docstrings quote values that readers copy
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 4
default_role = "literal"  # docstrings mark code as Markdown does
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "exclude-members": "model_config",
}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # NumPy's expand to several lines each
toc_object_entries_show_parents = "hide"
html_theme = "furo"
html_show_copyright = html_copy_source = False
html_show_search_summary = False  # summaries need a server, and the site must open from local files


def add_to_page(_, name, source):
    """Directives stay out of the pages, which must also read well as plain Markdown."""
    if name == root_doc:
        linked_pages = re.findall(r"^\| .*?\]\((docs/[\w/-]+)\.md\)", source[0], re.MULTILINE)
        for section in SECTIONS:
            prefix = f"docs/{section}/"
            pages = [page for page in linked_pages if page.startswith(prefix)]
            pages += sorted(prefix + path.stem for path in ROOT.glob(f"{prefix}*.md"))
            source[0] += format_toctree(section.capitalize(), dict.fromkeys(pages))
        source[0] += format_toctree("Project", ["CHANGELOG"])
    elif name == "docs/reference/api":
        for module in map(importlib.import_module, PUBLIC):
            source[0] += f"\n## `{module.__name__}`\n"
            for member in module.__all__:
                kind = "class" if isinstance(getattr(module, member), type) else "function"
                source[0] += format_autodoc(kind, f"{module.__name__}.{member}")
        source[0] += "\n## What a comparison returns\n"
        source[0] += "".join(format_autodoc("class", f"{path}()") for path in RESULTS)


def format_toctree(caption, pages):
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", *pages, "```", ""])


def format_autodoc(kind, name):
    return f"\n```{{eval-rst}}\n.. auto{kind}:: {name}\n```\n"


def tidy_docstring(app, what, name, obj, options, lines):
    """Napoleon as an extension would take the words before an attribute's colon for its type."""
    if "Args:" in lines:
        lines[:] = GoogleDocstring(lines).lines()
    elif lines and lines[0].startswith("Alias for field number"):
        lines.clear()


def add_index(app, error):
    if not error:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_to_page)
    app.connect("autodoc-process-docstring", tidy_docstring)
    app.connect("build-finished", add_index)
