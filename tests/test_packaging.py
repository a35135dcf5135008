"""The add-on, the images and the lock files agree with the package."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.supervisor.mock import ADDON, CONFIG
from tests.support.tools import missing, require_program
from wyoming_pockettts.settings import Settings
from wyoming_pockettts.version import VERSION

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def pins(variant):
    lines = (ROOT / "requirements" / f"{variant}.txt").read_text().splitlines()
    found = [re.fullmatch(r"([\w.-]+)==([\w.]+)", line) for line in lines if line[:1] != "#"]
    assert all(found), "A lock file holds exact versions, and no address or option."
    return dict(match.groups() for match in found)


def test_the_addon_has_the_packages_version():
    assert CONFIG["version"] == VERSION


def test_the_store_finds_one_addon_and_nothing_that_changes_its_build():
    """The Supervisor looks for files of these names in every folder."""
    if not (ROOT / ".git").exists():
        missing("A git checkout")
    command = require_program("git"), "ls-files", "--cached", "--others", "--exclude-standard"
    files = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    special = r"(^|/)((config|build|repository)\.(.*\.)?(json|ya?ml)|Dockerfile.*)$"
    found = {name for name in files if re.search(special, name)}
    assert found == {"config.yaml", "repository.yaml", "Dockerfile"}


@pytest.mark.parametrize("name", ["DOCS.md", "icon.png", "logo.png", "translations"])
def test_the_supervisor_finds_the_addons_files_beside_its_configuration(name):
    assert (ROOT / name).samefile(ADDON / name)


def test_all_that_the_dockerfile_copies_reaches_the_build():
    allowed = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    lines = re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    sources = " ".join(lines).replace("${VARIANT}", "piper").split()
    copied = {path.relative_to(ROOT).parts[0] for name in sources for path in ROOT.glob(name)}
    assert copied == {name for name in allowed if (ROOT / name).exists()}


def test_setup_installs_again_only_when_something_that_is_built_changes(tmp_path):
    kernel = tmp_path / "wyoming_pockettts" / "native" / "kernel"
    for folder in (kernel.parent, tmp_path / "script", tmp_path / ".venv" / "bin"):
        folder.mkdir(parents=True)
    for name in ("script/setup", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    for name in ("pip", "python"):  # An environment that only says that it was called.
        (tmp_path / ".venv" / "bin" / name).write_text('#!/bin/sh\necho "called $*"\n')
        (tmp_path / ".venv" / "bin" / name).chmod(0o755)

    def installs():
        run = subprocess.run([tmp_path / "script/setup"], check=True, capture_output=True)
        return b"called -m pip install" in run.stderr

    assert [installs(), installs()] == [True, False]
    kernel.with_suffix(".py").write_text("new")
    assert not installs()
    for file in (tmp_path / "setup.py", kernel.with_suffix(".c"), kernel.with_suffix(".h")):
        for content in ("old", "new", "old"):
            file.write_text(content)
            assert installs()


def test_every_option_and_port_is_explained():
    texts = yaml.safe_load((ADDON / "translations" / "en.yaml").read_text())
    assert texts["configuration"].keys() == CONFIG["schema"].keys()
    assert texts["network"].keys() == CONFIG["ports"].keys()


@pytest.mark.parametrize(
    ("variant", "extras"), [("base", []), ("piper", ["piper"]), ("qwen", ["piper", "qwen"])]
)
def test_a_lock_file_satisfies_the_project(variant, extras):
    locked = pins(variant)
    assert not [name for name, version in locked.items() if Version(version).is_prerelease]
    optional = (line for extra in extras for line in PROJECT["optional-dependencies"][extra])
    for needed in map(Requirement, (*PROJECT["dependencies"], *optional)):
        version = locked.get(canonicalize_name(needed.name))
        assert version, f"{needed} is not locked. Run script/lock."
        assert version in needed.specifier, f"{needed} is locked at {version}. Run script/lock."


def test_the_base_image_has_neither_piper_nor_torch():
    assert not pins("base").keys() & {"piper-tts", "torch"}


@pytest.mark.parametrize(
    "file",
    ["Dockerfile", "compose.yaml", "compose.gpu.yaml", "deploy/wyoming-pockettts.service"],
)
def test_every_variable_is_a_setting(file):
    names = set(re.findall(r"POCKETTTS_([A-Z_]+)", (ROOT / file).read_text())) - {"NAME"}
    assert names
    assert {name.lower() for name in names} <= Settings.model_fields.keys()
