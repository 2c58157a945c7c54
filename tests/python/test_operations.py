"""Each operation of the graph as ONNX and as C, against the numbers that torch gave.

`cargo test -p ckpt-nn` writes the files.
"""

import ctypes
import json

import numpy as np
import onnx
import onnxruntime
import pytest
from support import ROOT, run

FOLDER = ROOT / "target/tmp/operations"
RECORDED = json.loads((ROOT / "crates/nn/tests/operations/torch.json").read_text())
TRAINING = {"batch_norm", "cold batch_renorm", "warm batch_renorm", "lstm_along_batch"}
CASES = sorted(RECORDED.keys() - TRAINING)
ROWS = 3


def batched_inputs(name):
    inputs = enumerate(zip(RECORDED[name]["shapes"], RECORDED[name]["inputs"], strict=True))
    return {
        f"x{position}": np.float32(values).reshape(shape)
        for position, (shape, values) in inputs
        if len(shape) > 1 and shape[0] == ROWS
    }


def assert_near(got, name):
    np.testing.assert_allclose(np.ravel(got), RECORDED[name]["y"], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_onnxruntime_agrees_in_every_opset(name):
    files = list(FOLDER.glob(f"{name}.*.onnx"))
    assert len(files) >= 11
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for file in files:
        onnx.checker.check_model(file.read_bytes(), full_check=True)
        session = onnxruntime.InferenceSession(file.read_bytes(), options)
        assert_near(session.run(["y"], batched_inputs(name))[0], name)


def test_the_compiled_c_agrees(tmp_path):
    source = "#include <math.h>\n"
    for number, name in enumerate(CASES):
        parts = json.loads((FOLDER / f"{name}.json").read_text())
        inputs = "".join(f"const float *{array}, " for array in batched_inputs(name))
        lines = [*parts["constants"], f"int case_{number}({inputs}float *y) {{", *parts["body"]]
        source += "\n".join(lines) + "\nreturn 0;\n}\n"
    (tmp_path / "cases.c").write_text(source)
    flags = ["-std=c99", "-O1", "-Wall", "-Wextra", "-Werror", "-pedantic", "-shared", "-fPIC"]
    run("cc", *flags, tmp_path / "cases.c", "-lm", "-o", tmp_path / "cases.so")
    library = ctypes.CDLL(str(tmp_path / "cases.so"))
    for number, name in enumerate(CASES):
        y = np.full(len(RECORDED[name]["y"]), np.nan, np.float32).reshape(ROWS, -1)
        for row in range(ROWS):
            arrays = [x[row] for x in batched_inputs(name).values()] + [y[row]]
            pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays]
            assert library[f"case_{number}"](*pointers) == 0, name
        assert_near(y, name)
