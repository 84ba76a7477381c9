"""The built-in agents have nothing that a user's agent lacks."""

import ast
import re
from importlib import import_module

from tests.support.processes import ROOT

PUBLIC = ["ledger.actions", "runs.engine", "runs.llm", "runs.providers", "runs.providers.web"]


def nodes(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    assert paths
    return [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_text()))]


def test_they_import_only_what_the_manual_offers():
    used = set()
    for _, node in nodes("runs/agents"):
        if isinstance(node, ast.Import):
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{alias.name}" for alias in node.names}
    ours = {name for name in used if re.match(r"(runs|ledger)\.(?!agents)", name)}
    public = {f"{module}.{name}" for module in PUBLIC for name in import_module(module).__all__}
    assert ours
    assert ours <= {*public, *PUBLIC}


def test_they_reach_into_nothing_private():
    attributes = {node.attr for _, node in nodes("runs/agents") if isinstance(node, ast.Attribute)}
    assert not attributes & {"_attempt", "_snapshot", "_retries"}


def test_the_core_names_none_of_them():
    names = {"fulfillment", "research", "enrichment", "payment", "reservation", "notification"}
    found = {
        str(path.relative_to(ROOT))
        for path, node in nodes("ledger", "runs")
        if isinstance(node, ast.Constant) and node.value in names
    }
    # A migration knows the data that an earlier release stored.
    allowed = ("runs/agents/", "ledger/migrations/")
    assert {path for path in found if not path.startswith(allowed)} == set()
    assert found
