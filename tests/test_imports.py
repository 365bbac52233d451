"""The contracts in pyproject.toml order the packages. This orders the files within them."""

import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp


def test_no_files_import_each_other_in_a_circle():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
    graph = grimp.build_graph(*project["tool"]["importlinter"]["root_packages"], cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a CycleError names the files
    assert order.index("trajectories.trajectory") < order.index("simgen.scene")
