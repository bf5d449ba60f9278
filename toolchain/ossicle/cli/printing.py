"""Prints a measured build, and fails as its limits say."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ossicle.reporting.report import Report


def show_verdict(measure: Callable[[], Report], as_json: bool, *, layers: bool = False) -> None:
    from ossicle.reporting.budget import require
    from ossicle.reporting.tables import print_report
    from ossicle.workflows.deploy import NotRunError

    def show(report: Report) -> None:
        if as_json:
            print(report.to_json())
        else:
            print_report(report, layers=layers)

    try:
        report = measure()
    except NotRunError as error:
        show(error.report)
        raise
    show(report)
    require(report.limits)
