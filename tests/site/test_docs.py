"""The manual's examples, run as a reader would run them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from checkpoints_site.environment import SiteSettings
from runs.conf import Settings
from runs.engine import start
from tests.support.inline import finish
from tests.support.model import calls, turn_of
from tests.support.processes import PROGRAM, ROOT, Processes


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def save_files(page, folder):
    for code in blocks(page, "python"):
        (folder / code.split()[1]).write_text(code)


@pytest.mark.thorough
def test_the_tutorial(tmp_path):
    def shell(script):
        program = f'checkpoints() {{ {" ".join(PROGRAM)} "$@"; }}\n{script}'
        return subprocess.run(
            ["bash", "-c", program],
            env=reader.env,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=90,
        )

    save_files("tutorial.md", tmp_path)
    _install, fail, resume, test = blocks("tutorial.md", "sh")
    export, serve, *rest = fail.splitlines()
    with Processes(tmp_path) as reader:
        reader.env.update(pair.split("=") for pair in export.split()[1:])
        reader.env["PATH"] = f"{Path(sys.executable).parent}:{reader.env['PATH']}"
        reader.spawn(*serve.replace("8001", "0").split()[1:-1])

        assert "Stopped at read b.txt" in shell("\n".join(rest)).stderr
        assert shell(resume).stdout.splitlines()[-1] == "march 42"
        assert "1 passed" in shell(test).stdout

        code = (tmp_path / "invoices.py").read_text().replace("total = ", "total = time.time() + ")
        (tmp_path / "invoices.py").write_text(f"import time\n{code}")
        assert "took another path" in shell(test).stdout
    assert (tmp_path / "journal.txt").read_text() == "march 42\n"


def test_the_durable_pydantic_ai_agent(database, model, tmp_path):
    answers = [calls("order_status", order="7"), calls("send_voucher", cents=500), "Sorry."]
    model.script = lambda request: answers[turn_of(request) - 1]
    save_files("models.md", tmp_path)
    runpy.run_path(str(tmp_path / "support.py"))  # Pydantic fails on a Path in `__file__`.

    run = finish(start("support", input={"order": "7", "message": "Where is it?"}))

    assert run.result == "Sorry."
    assert run.steps.get(name="voucher:7").entry.confirmation_id == "voucher-7"


def test_every_link_and_every_setting_is_in_the_manual():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    for page in pages:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    manual = "".join(page.read_text() for page in pages)
    fields = [*Settings.model_fields, *SiteSettings.model_fields]
    settings = [f"CHECKPOINTS_{field.upper()}" for field in fields]
    assert [name for name in settings if f"`{name}`" not in manual] == []
