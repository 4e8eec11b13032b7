"""`kernelsweep report`"""

import os

from kernelsweep.cli.output import AsJson, ResultsFolder, say, say_json


def report_command(results: ResultsFolder, as_json: AsJson = False) -> None:
    """Write RESULTS/report/index.html, also while the sweep runs."""
    from kernelsweep.report.site import write_report

    index = write_report(results, processes=len(os.sched_getaffinity(0)))
    say_json({"report": index}) if as_json else say(f"The report is {index}")
