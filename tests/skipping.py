"""A pytest plugin that skips a test, a file or a folder whose optional package is missing."""

import pytest

from .optional import missing_optional


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    return _skipped_without_its_extra(report, getattr(report, "call", None), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _skipped_without_its_extra((yield), call, item)


def _skipped_without_its_extra(report, call, node):
    if report.failed and call and call.excinfo:
        package = missing_optional(call.excinfo.value)
        if package:
            report.outcome = "skipped"
            report.longrepr = (str(node.path), 0, f"{package} is not installed")
    return report
