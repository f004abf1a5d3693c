"""The component's entry point. All that runs on import runs once, at build time, and is in the snapshot."""

from _sandbox import bundle

bundle.install()

from _sandbox import main, prepare, snapshot  # noqa: E402
from wit_world import exports  # noqa: E402

prepare.interpreter()
snapshot.rehearse()
bundle.forget_directories()


class Run(exports.Run):
    def __init__(self) -> None:
        """The last that runs before the snapshot is taken."""
        snapshot.settle()

    def run(self) -> None:
        main.run()
