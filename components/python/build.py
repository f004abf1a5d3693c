"""Builds interpreter.wasm, where `wasmhost runtime install` has put `wit`, and `download.py` the packages.

The install then joins its shared libraries into one module, and makes the objects of its snapshot immortal.
"""

import importlib
import shutil
import sys

# There they are bundled, and cost nothing until they are run.
shutil.copytree("commands", "site", dirs_exist_ok=True)
sys.path.insert(0, "tools")
# Not its command line, which adds every site-packages directory that it can find on the machine.
importlib.import_module("componentize_py").componentize(
    wit_path=["wit"],
    worlds=["interpreter"],
    features=[],
    all_features=False,
    world_module=None,
    # `native` is there only for an interpreter with native packages.
    python_path=["src", "site", "native"],
    module_worlds=[],
    app_name="_interpreter",
    output_path="interpreter.wasm",
    stub_wasi=False,
    import_interface_names=[],
    export_interface_names=[],
    full_names=False,
    intersect_world=None,
)
