"""Runs what ckpt-export wrote: a header through a C compiler, and a graph in two runtimes."""

import ctypes
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import tract

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
C_TYPES = {"double": np.float64, "float": np.float32, "int": np.intc, "unsigned char": np.uint8}
PROGRAMS = Path(__file__).resolve().parents[2] / os.environ.get("PROGRAMS", "target/release")


def export(old, new, *flags):
    command = [PROGRAMS / "ckpt-export", old, new, "--json", *flags]
    return json.loads(subprocess.check_output(command))


class Header:
    """It compiles as C99 and as C++, and passes its self-test."""

    def __init__(self, old, folder, *flags):
        report = export(old, folder / "agent.h", *flags)
        self.ports = {port["name"]: port for port in report["inputs"] + report["outputs"]}
        source = folder / "use.c"
        parameters = ", ".join(f"{port['dtype']} *{name}" for name, port in self.ports.items())
        source.write_text(
            '#include "agent.h"\n'
            "int self_test(void) { return agent_self_test(); }\n"
            f"int predict({parameters}) {{ return agent_predict({', '.join(self.ports)}); }}\n"
        )
        library = folder / "agent.so"
        shared = ["-O1", "-shared", "-fPIC", "-o", library]
        subprocess.run(["cc", "-std=c99", *STRICT, *shared, source, "-lm"], check=True)
        subprocess.run(["c++", "-x", "c++", *STRICT, "-fsyntax-only", source], check=True)
        self.library = ctypes.CDLL(str(library))
        assert self.library.self_test() == 0

    def zeros(self, name):
        return np.zeros(self.ports[name]["shape"], C_TYPES[self.ports[name]["dtype"]])

    def predict(self, **given):
        """Returns the status, and every array as the call left it."""
        arrays = {name: self.zeros(name) for name in self.ports}
        for name, array in arrays.items():
            array[:] = given.get(name, name == "mask")
        pointers = [ctypes.c_void_p(array.ctypes.data) for array in arrays.values()]
        return self.library.predict(*pointers), arrays


class Graph:
    def __init__(self, old, folder, *flags):
        self.path = folder / "agent.onnx"
        self.inputs = export(old, self.path, *flags)["inputs"]

    def feed(self, observations):
        """For flat observations, each the first of its episode, with every action allowed."""
        feed = {}
        start = 0
        for port in self.inputs:
            shape = [len(observations) if size is None else size for size in port["shape"]]
            feed[port["name"]] = np.ones(shape, port["dtype"])
            if port["name"].startswith("obs"):
                end = start + int(np.prod(shape[1:]))
                feed[port["name"]][:] = observations[:, start:end].reshape(shape)
                start = end
        return feed

    def in_onnxruntime(self, feed):
        return onnxruntime.InferenceSession(self.path).run(None, feed)

    def in_tract(self, feed):
        runnable = tract.onnx().load(self.path).into_model().into_runnable()
        return [output.to_numpy() for output in runnable.run(list(feed.values()))]
