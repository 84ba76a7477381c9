"""Imports go one way: pages, commands and workers -> engine -> models -> ledger."""

import ast

import pytest

from tests.support.processes import ROOT

ABOVE_THE_ENGINE = (
    "runs.pages",
    "runs.api",
    "runs.nights",
    "runs.alerts",
    "runs.llm",
    "runs.management",
    "runs.workers",
    "runs.agents",
    "runs.providers",
)


def imports(folder):
    paths = list((ROOT / folder).rglob("*.py"))
    assert paths
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("ledger", ("runs", "checkpoints_site")),
        ("runs", ("checkpoints_site",)),
        ("runs/models", ("runs.engine", *ABOVE_THE_ENGINE)),
        ("runs/engine", ABOVE_THE_ENGINE),
        ("runs/providers", ("runs.engine", "runs.models")),
    ],
)
def test_imports_go_one_way(folder, forbidden):
    assert [found for found in imports(folder) if found[1].startswith(forbidden)] == []


def test_only_the_workers_touch_django_q():
    users = {path.parent.name for path, name in imports("runs") if name.startswith("django_q")}
    assert users == {"workers"}


def test_the_built_in_agents_use_only_the_public_interface():
    from runs import engine

    public = {f"runs.engine.{name}" for name in engine.__all__}
    used = {name for _, name in imports("runs/agents")}
    assert {name for name in used if name.startswith(("runs.engine", "runs.models"))} <= public
