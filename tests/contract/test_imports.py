"""import-linter compares sibling modules, so it misses a cycle through a package's __init__."""

from graphlib import TopologicalSorter

import pytest


def test_modules_have_no_import_cycle():
    grimp = pytest.importorskip("grimp")
    graph = grimp.build_graph("autobid_env", "autobid_agents", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    import_order = list(TopologicalSorter(imports).static_order())  # raises CycleError
    assert import_order.index("autobid_env.utils.jit") < import_order.index("autobid_env")
