"""The component's entry point. All that runs on import runs once, at build time, and is in the snapshot."""

import gc

from _sandbox import bundle

bundle.install()

from _sandbox import main, prepare  # noqa: E402
from wit_world import exports  # noqa: E402

prepare.interpreter()
bundle.forget_directories()
# So that a collection does not touch, and so copy, the pages of the snapshot.
gc.collect()
gc.freeze()


class Run(exports.Run):
    def run(self) -> None:
        main.run()
