"""A pytest plug-in that lists and announces cases in GoogleTest's words, as they happen."""

import os
from typing import Any


def say(text: str) -> None:
    os.write(1, f"{text}\n".encode())


def pytest_collection_finish(session: Any) -> None:
    if session.config.option.collectonly:
        say("\n".join(item.nodeid for item in session.items))


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        os.write(2, report.longreprtext.encode())


def pytest_runtest_logstart(nodeid: str) -> None:
    say(f"[ RUN ] {nodeid.partition('::')[2]}")


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" or not report.passed:
        verdict = "OK" if report.passed or hasattr(report, "wasxfail") else report.outcome.upper()
        say(f"{report.longreprtext}\n[ {verdict} ] {report.nodeid.partition('::')[2]}")
