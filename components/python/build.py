"""Builds interpreter.wasm, where `wasmhost runtime install` has put `wit`, `tools` and `site`.

That then joins its shared libraries into one module, and makes the objects of its snapshot immortal.
"""

import importlib
import sys

sys.path.insert(0, "tools")
sys.argv[1:] = "-d wit -w interpreter componentize -p src -p site _interpreter -o interpreter.wasm".split()  # noqa: SIM905
importlib.import_module("componentize_py").script()
