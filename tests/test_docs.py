"""Every `python` and `bash` block in the README and docs/ runs. `sh` blocks are only shown."""

import json
import random
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass
from itertools import accumulate
from pathlib import Path

import pandas as pd
import pytest
import yaml

from intentinf.pipeline.settings import GROUPS, TASKS, Settings
from intentinf.training.config import TrainerConfig
from tests.pipeline.commands import PATIENCE, ROOT, environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNABLE = re.compile(r"^```(python|bash)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
HABITS = {
    "make tea": ["fill kettle", "take cup", "take teabag", "pour water", "open fridge"],
    "make coffee": ["fill kettle", "take cup", "grind beans", "pour water", "open fridge"],
    "make sandwich": ["open fridge", "take bread", "take knife", "take butter", "take plate"],
}
# One process runs a page's blocks in order, so that the Python ones share their names.
DRIVER = """
import atexit, gc, json, subprocess, sys
gc.set_threshold(50_000)
atexit.register(gc.freeze)
names = {"__name__": "__main__"}
for language, code in json.loads(sys.argv.pop()):
    print(code, flush=True)
    if language == "python":
        exec(code, names)
    else:
        subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
"""


def write_logs(folder):
    rng = random.Random(0)
    rows = [
        (f"{user}-{intention}", f"user {user}", intention, step, action)
        for user in range(10)
        for intention, habit in HABITS.items()
        for step, action in enumerate(rng.sample(habit, k=rng.randint(3, 5)))
    ]
    log = pd.DataFrame(rows, columns=["sequence_id", "user", "intention", "step", "action"])
    log.to_csv(folder / "log.csv", index=False)
    timed = log.assign(
        timestamp=list(accumulate(rng.expovariate(0.2) for _ in rows)),
        dwell=[rng.random() for _ in rows],
        hand=rng.choices(["left", "right"], k=len(rows)),
    )
    timed.to_csv(folder / "timed.csv", index=False)
    log[log["user"] == "user 0"].drop(columns="intention").to_csv(folder / "new.csv", index=False)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if RUNNABLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, tmp_path):
    write_logs(tmp_path)
    (tmp_path / "run.py").symlink_to(ROOT / "run.py")
    env = environment(PYTHONPATH=str(ROOT))
    env["PATH"] = f"{Path(sys.executable).parent}:{env['PATH']}"
    blocks = json.dumps(RUNNABLE.findall(page.read_text("utf-8")))
    done = subprocess.run(
        [sys.executable, "-c", DRIVER, blocks],
        cwd=tmp_path,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def config_keys():
    for entry in fields(Settings):
        kind = TrainerConfig if entry.name == "trainer" else entry.type
        sections = GROUPS.get(entry.name, {}).values() or filter(is_dataclass, [kind])
        keys = {f"{entry.name}.{key.name}" for section in sections for key in fields(section)}
        yield from keys or [entry.name]


def test_every_key_is_in_the_config_reference_or_in_its_file_and_no_other_is_named():
    page = (ROOT / "docs" / "config.md").read_text("utf-8")
    named, keys = set(re.findall(r"`([\w.]+)`", page)), set(config_keys())
    keys.remove("trainer.arguments")  # It collects each +trainer.KEY.
    in_files = {
        f"{file.parent.name}.{key}"
        for file in ROOT.glob("conf/*/*.yaml")
        for key in yaml.safe_load(file.read_text("utf-8"))
    }
    choices = {*TASKS, *(name for group in GROUPS.values() for name in group)}
    assert (keys | choices) - named - in_files == set()
    sections = {entry.name for entry in fields(Settings)}
    assert {name for name in named if "." in name and name.split(".")[0] in sections} <= keys
