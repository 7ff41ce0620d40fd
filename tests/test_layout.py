"""What the import contracts cannot say."""

import ast
import re
from collections import Counter
from pathlib import Path

import networkx as nx

from l2d2c_sim.learning import compiled

PACKAGE = Path(__file__).parents[1] / "l2d2c_sim"
TREES = {path: ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imported_by(path):
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("l2d2c_sim."):
            base = PACKAGE.parent.joinpath(*node.module.split("."))
            files = [base.with_suffix(".py"), *(base / f"{alias.name}.py" for alias in node.names)]
            yield from (file for file in files if file in TREES)


def test_no_modules_import_each_other():
    graph = nx.DiGraph((path, other) for path in TREES for other in imported_by(path))
    assert graph.number_of_edges() > 500
    assert [part for part in nx.strongly_connected_components(graph) if len(part) > 1] == []


def test_only_the_table_of_names_and_the_migration_name_a_method():
    names = {folder.name for folder in (PACKAGE / "methods").glob("[a-z]*")} - {"ppo", "adversaries"} | {
        "ppo_ewc",
        "fedavg",
    }
    knowing = {
        path.relative_to(PACKAGE).as_posix()
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.value in names and "methods" not in path.parts
    }
    assert knowing == {"scenario/names.py", "results/store/summary.py"}


def test_no_two_classes_have_one_name():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_class_says_what_it_is():
    silent = [
        f"{path.relative_to(PACKAGE)}: {node.name}"
        for path, tree in TREES.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef) and node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert silent == []


def test_an_edit_to_any_file_of_the_cpu_engine_outdates_its_compiled_code():
    engine = {path for path in TREES if re.search(r"@(routine|inlined|intrinsic)", path.read_text())}
    assert engine and engine <= set(compiled._SOURCES)


def test_only_its_own_folder_tells_the_papers_messages_apart():
    """`plugins.py` hands them on to users, and the migration of a summary must know the first release's."""
    papers = {"IDQ", "QR", "MR", "MTR", "NOMASK"}
    knowing = {
        path.relative_to(PACKAGE).as_posix()
        for path, tree in TREES.items()
        for node in ast.walk(tree)
        for word in (getattr(node, field, None) for field in ("id", "attr", "name", "value"))
        if isinstance(word, str) and word in papers and path.parent != PACKAGE / "methods" / "l2d2c"
    }
    assert knowing == {"plugins.py", "results/store/summary.py"}
