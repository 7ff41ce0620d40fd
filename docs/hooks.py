"""MkDocs hooks that add the root's pages to the site, and make its reference from the index in api.md.

The pages themselves stay plain Markdown, which reads the same on a Git host.
"""

import logging
import re
from collections import defaultdict
from pathlib import Path

from mkdocs.structure.files import File

from l2d2c_sim import plugins

ROOT = Path(__file__).parents[1]
PAGES = {"l2d2c_sim": "reference-running.md", "l2d2c_sim.plugins": "reference-plugins.md"}

# The first four are what the functions of `l2d2c_sim` return. All other classes are in its plugins.
HOMES = {
    "Run": "l2d2c_sim",
    "Study": "l2d2c_sim.studies.analysis",
    "MaskPolicy": "l2d2c_sim.learning.policy",
    "Difference": "l2d2c_sim.results.checks.diff",
}

TABLE = re.compile(r"^(\| [^`\n]*`([\w.]+)`.*\n.*\n)((?:\|.*\n)+)", re.MULTILINE)
FIRST_CELL = re.compile(r"^\|[^|]*", re.MULTILINE)
NAME = re.compile(r"`(\w+)`")


def path_of(owner):
    return owner if owner in PAGES else f"{HOMES.get(owner, 'l2d2c_sim.plugins')}.{owner}"


def listed_names():
    """A table's first heading names a module or a class, and its first column names the members."""
    listed = defaultdict(list)
    for _, owner, rows in TABLE.findall((ROOT / "docs/api.md").read_text(encoding="utf-8")):
        listed[path_of(owner)] += NAME.findall("".join(FIRST_CELL.findall(rows)))
    return listed


def options_of(path, listed):
    """A class shows the members in its table. Without one, a record shows its fields."""
    if path in listed:
        return {"members": listed[path], "inherited_members": listed[path]}
    thing = getattr(plugins, path.rpartition(".")[2], None)
    if isinstance(thing, type) and issubclass(thing, (plugins.Protocol, plugins.Discovery, plugins.Learner)):
        return {"members": False}
    return {"show_if_no_docstring": hasattr(thing, "__struct_fields__") or hasattr(thing, "_fields")}


def reference(module, listed):
    paths = [f"{module}.{name}" for name in listed[module]]
    if module == "l2d2c_sim":
        paths += map(path_of, HOMES)
    text = (
        f"# {module}\n\nThese descriptions are the docstrings. [The index](api.md) sorts the names by use.\n"
    )
    for path in dict.fromkeys(paths):
        text += f"\n::: {path}\n    options: {options_of(path, listed)}\n"
    return text


def on_files(files, config):
    for page in ROOT.glob("*.md"):
        text = page.read_text(encoding="utf-8").replace("](docs/", "](")
        files.append(File.generated(config, page.name, content=text))
    listed = listed_names()
    for module, page in PAGES.items():
        files.append(File.generated(config, page, content=reference(module, listed)))


def on_post_build(config):
    handler = config.plugins["mkdocstrings"].get_handler("python")
    for owner, names in listed_names().items():
        for name in names:
            if not handler.collect(f"{owner}.{name}", handler.get_options({})).docstring:
                logging.getLogger("mkdocs.hooks").warning(f"{owner}.{name} has no docstring.")


def on_page_markdown(markdown, page, **_):
    """Each name in the index becomes a link to its description."""

    def linked(table):
        link = rf"[`\1`][{path_of(table[2])}.\1]"
        return table[1] + FIRST_CELL.sub(lambda cell: NAME.sub(link, cell[0]), table[3])

    if page.file.src_uri == "api.md":
        markdown = TABLE.sub(linked, markdown)
    return markdown.replace("](../", "](").replace(" ± ", "\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}")
