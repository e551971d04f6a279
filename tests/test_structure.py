"""The shape of the source: no import circles, no heaps of files, no name defined twice."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import fitline

ROOT = Path(fitline.__file__).parent
FILES = {
    ".".join(("fitline", *path.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for path in ROOT.rglob("*.py")
}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in FILES.items()}


def imports(node):
    """The modules that a file imports when it runs, inside functions too."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            member = f"{node.module}.{alias.name}"
            yield member if member in FILES else node.module
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child)


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imports(tree)) & FILES.keys() for name, tree in TREES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


def test_no_folder_is_a_heap():
    sizes = Counter(path.parent for path in FILES.values())
    assert [folder.name for folder, size in sizes.items() if size > 18] == []


def test_no_public_class_name_is_defined_twice():
    classes = (
        node for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    counts = Counter(node.name for node in classes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []
