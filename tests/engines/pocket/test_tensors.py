import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from wyoming_pockettts.engines.pocket.tensors import read_floats


@pytest.mark.parametrize("kind", [ml_dtypes.bfloat16, np.float16, np.float32])
def test_every_tensor_is_read_as_numpy_would(kind, tmp_path):
    chance, path = np.random.default_rng(0), tmp_path / "tensors.safetensors"
    shapes = [(), (0, 3), (7,), (3, 5), (2, 1, 9, 4, 3)]
    tensors = {f"é {shape}": np.array(chance.standard_normal(shape), kind) for shape in shapes}
    tensors["edges"] = np.array([0.0, -0.0, np.inf, -np.inf, 1e-7, 65000], kind)
    save_file(tensors | {"other": np.arange(3)}, path, {"version": "1"})
    with safe_open(path, framework="numpy") as file:
        for name, tensor in tensors.items():
            read = read_floats(file, path, name)
            assert (read.shape, read.tobytes()) == (tensor.shape, tensor.astype("f4").tobytes())


def test_looking_for_an_encoder_imports_nothing_that_stops_the_server(pocket_folder):
    program = """if True:
        import pathlib, sys
        from wyoming_pockettts.engines.pocket.files import has_encoder
        print(has_encoder(pathlib.Path(sys.argv[1])), "ml_dtypes" in sys.modules)
    """
    command = sys.executable, "-c", program, pocket_folder / "model.safetensors"
    assert subprocess.check_output(command, text=True) == "True False\n"
