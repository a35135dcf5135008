"""What programs may rely on, and what the main path must do without."""

import inspect
import subprocess
import sys
import zipfile
from pathlib import Path
from shutil import copy, copytree, ignore_patterns

import pytest

import wyoming_pockettts
from wyoming_pockettts import errors

ROOT = Path(__file__).parents[1]
PROGRAM = """
import asyncio, sys
sys.path.insert(0, sys.argv[1])
from wyoming_pockettts import Request, open_service
from wyoming_pockettts.app import run_app
import wyoming_pockettts

async def main():
    async with open_service(model=sys.argv[2], data_dir="data", precision="int8") as service:
        async with service.speak(Request(text="It is 5 °C.", seed=1)) as speech:
            streamed = b"".join([pcm async for pcm in speech])
        audio = await service.synthesize(Request(text="It is 5 °C.", seed=1))
    assert any(streamed) and audio.pcm == streamed and audio.sample_rate == speech.sample_rate

asyncio.run(main())
assert wyoming_pockettts.__file__.startswith(sys.argv[1])
heavy = {"torch", "onnx", "av", "huggingface_hub", "transformers", "piper", "aiomqtt", "rich"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


def test_the_wheel_has_every_file_and_speaks_without_heavy_imports(pocket_folder, tmp_path):
    package = tmp_path / "source" / "wyoming_pockettts"
    copytree(ROOT / package.name, package, ignore=ignore_patterns("__pycache__", "*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        copy(ROOT / name, package.parent)
    files = {str(p.relative_to(package.parent)) for p in package.rglob("*") if p.is_file()}
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path]
    subprocess.run([*build, package.parent], check=True, capture_output=True)
    left = {str(p.relative_to(package.parent)) for p in package.parent.rglob("*") if p.is_file()}
    assert left - files == {"setup.py", "pyproject.toml", "README.md", "LICENSE"}
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert files <= set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    program = [sys.executable, "-c", PROGRAM, tmp_path / "site", pocket_folder]
    subprocess.run(program, cwd=tmp_path, check=True)


def test_every_export_exists_and_every_error_is_under_the_root():
    assert all(hasattr(wyoming_pockettts, name) for name in wyoming_pockettts.__all__)
    for error in (kind for name, kind in inspect.getmembers(errors) if name.endswith("Error")):
        assert issubclass(error, wyoming_pockettts.PocketTTSError)


def test_a_wrong_setting_is_our_own_error():
    with pytest.raises(wyoming_pockettts.SettingsError, match="did you mean speed"):
        wyoming_pockettts.open_service(sped=2)
