import sys
from pathlib import Path

import pytest

from tests.docs.examples import blocks, shell
from tests.support.processes import Processes


@pytest.mark.thorough
def test_the_tutorial(tmp_path):
    for code in blocks("start/tutorial.md", "python"):
        (tmp_path / code.split()[1]).write_text(code)
    _install, fail, resume, test = blocks("start/tutorial.md", "sh")
    export, serve, *rest = fail.splitlines()
    with Processes(tmp_path) as reader:
        reader.env.update(pair.split("=") for pair in export.split()[1:])
        reader.env["PATH"] = f"{Path(sys.executable).parent}:{reader.env['PATH']}"
        reader.spawn(*serve.replace("8001", "0").split()[1:-1])

        assert "Stopped at read b.txt" in shell(reader, "\n".join(rest), status=1).stderr
        assert shell(reader, resume).stdout.splitlines()[-1] == "march 42"
        assert "1 passed" in shell(reader, test).stdout

        code = (tmp_path / "invoices.py").read_text().replace("total = ", "total = time.time() + ")
        (tmp_path / "invoices.py").write_text(f"import time\n{code}")
        assert "took another path" in shell(reader, test, status=1).stdout
    assert (tmp_path / "journal.txt").read_text() == "march 42\n"
