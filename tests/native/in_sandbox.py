"""Runs in the sandbox: `in_sandbox.py SKIP PYTEST-ARGUMENT...`. It says at once how each test went.

A test can end the whole session, so the next one leaves out the first SKIP.
"""

import json
import os
import sys
from typing import Any

import pytest

_results = os.fdopen(os.dup(1), "w")


def say(*what: str) -> None:
    print(f"\n@{json.dumps(what)}", file=_results, flush=True)


class Reporter:
    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        del items[: int(sys.argv[1])]

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            say("failed", report.nodeid, report.longreprtext[-400:])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        say("started", nodeid, "")

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" or not report.passed:
            crash = getattr(report.longrepr, "reprcrash", None)
            say(report.outcome, report.nodeid, (crash.message if crash else report.longreprtext)[:400])


options = ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--tb=line", "--no-summary", "-qq"]
# With these, pytest starts in a sixth of the time.
options += ["--assert=plain", "--disable-plugin-autoload"]
pytest.main([*options, *sys.argv[2:]], plugins=[Reporter()])
say("done", "", "")
