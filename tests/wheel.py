"""Installs the product as a user would, with no extras, and runs its demo: python -m tests.wheel

It uses a clean environment outside the checkout.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

ROOT = Path(__file__).parents[1]


def get(url):
    return build_opener(ProxyHandler({})).open(url, timeout=30).read().decode()


def check(folder, python, requirement):
    subprocess.run([python, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", requirement], check=True)
    program = folder / "venv/bin/checkpoints"
    env = {"PATH": os.environ["PATH"], "CHECKPOINTS_HOME": str(folder / "home")}

    def run(*arguments, **more):
        done = subprocess.run(
            [program, *arguments],
            env=env | more,
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=120,
        )
        return done.stdout + done.stderr

    demo = subprocess.Popen(
        [program, "serve", "--demo", "--port", "0"],
        env=env,
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        address = re.search(r"http\S+", demo.stdout.readline())[0]
        page = get(address)
        assert "Sign in" in page
        assets = "".join(get(address + path) for path in re.findall(r'"/(static/[^"]+)"', page))
        assert "--accent" in assets
        assert "var htmx" in assets
        assert "/api/runs" in get(f"{address}api/openapi.json")
        (folder / "in.csv").write_text("country\nFR\n")
        run("start", "--demo", "enrichment", "--file", "in.csv")
        give_up = time.monotonic() + 120
        while not all(
            f" {name} " in run("list", "--demo", "--state", "succeeded")
            for name in ("research", "fulfillment", "enrichment")
        ):
            assert time.monotonic() < give_up, run("list", "--demo")
            time.sleep(2)
    finally:
        demo.terminate()
    assert demo.wait(60) == 0
    missing = run("work", CHECKPOINTS_MODEL="any")
    assert missing == "Language models need an extra: pip install 'checkpoints[llm]'\n", missing
    print(f"{requirement} works on {python}.")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--git", action="store_true", help="from the last commit, by git URL, too")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="checkpoints-") as name:
        folder = Path(name)
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", folder, ROOT],
            check=True,
        )
        check(folder / "wheel", options.python, next(folder.glob("*.whl")))
        if options.git:
            check(folder / "git", options.python, f"git+{ROOT.as_uri()}")


main()
