"""The shape of the source, beyond the layers that import-linter checks."""

from graphlib import TopologicalSorter

import grimp
import pytest


@pytest.fixture(scope="module")
def imports():
    """Those for type checking and inside functions too."""
    graph = grimp.build_graph("seqdraw", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_no_files_import_each_other(imports):
    assert len(list(TopologicalSorter(imports).static_order())) > 200


def test_only_readers_of_records_and_caches_ask_for_a_migration(imports):
    inside = {module for module in imports if module.startswith("seqdraw.migrate")}
    asking = {module for module, imported in imports.items() if imported & inside} - inside
    assert {module.removeprefix("seqdraw.") for module in asking} == {
        *("runs.folder", "runs.stored_config", "runs.stored_split"),
        *("report.stored", "inference.stored", "engine.features"),
    }
