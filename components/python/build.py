"""Builds interpreter.wasm, where `wasmhost runtime install` has put `wit`, `tools` and `site`."""

import importlib
import sys

sys.path.insert(0, "tools")
sys.argv[1:] = "-d wit -w interpreter componentize -p src -p site _interpreter -o interpreter.wasm".split()  # noqa: SIM905
importlib.import_module("componentize_py").script()
