"""The operator's pip, with only its settings for reaching a registry. Others could add a package.

Run as a script, this is that pip.
"""

import ast
import os
import runpy
import site
import subprocess
import sys

REGISTRY_SETTINGS = """
    cache-dir cert client-cert default-timeout extra-index-url find-links index-url keyring-provider
    no-cache-dir no-index proxy pypi-url resume-retries retries timeout trusted-host
    use-deprecated use-feature
""".split()  # noqa: SIM905
# Each overrides those before it.
SECTIONS = ("global", "install", "download", ":env:")
PIP = (sys.executable, "-E", "-S", "-B", os.path.abspath(__file__))


def add_site_packages() -> None:
    """After `python -S`. It reads no `.pth`, since an editable install's could lead into a guest's grant."""

    def refuse_hooks(event: str, args: tuple[object, ...]) -> None:
        if event == "open" and str(args[0]).endswith((".pth", ".start")):
            raise PermissionError(args[0])

    sys.addaudithook(refuse_hooks)
    site.main()


def registry_environment() -> dict[str, str]:
    others = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    # `pip config` obeys these itself, and would list nothing, or only one file.
    neutral = dict.fromkeys(("PIP_QUIET", "PIP_USER", "PIP_GLOBAL", "PIP_SITE"), "0")
    listing = subprocess.check_output([*PIP, "config", "list"], env={**os.environ, **neutral}, text=True)
    listed = dict(line.split("=", 1) for line in listing.splitlines() if "=" in line)
    kept = {
        f"PIP_{name.upper().replace('-', '_')}": ast.literal_eval(listed[f"{section}.{name}"])
        for section in SECTIONS
        for name in REGISTRY_SETTINGS
        if f"{section}.{name}" in listed
    }
    return {**others, **kept, "PIP_CONFIG_FILE": os.devnull}


if __name__ == "__main__":
    add_site_packages()
    runpy.run_module("pip", run_name="__main__")
