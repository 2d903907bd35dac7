"""A run's result: printed, and written to its folder as JSON and as a page."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from tempfile import mkdtemp

from resdec_vllm.evaluation.comparison import Outcome
from resdec_vllm.evaluation.errors import printable
from resdec_vllm.evaluation.reports import examples, pages, plots, sections, terminal
from resdec_vllm.evaluation.reports.sections import Cell, Grid
from resdec_vllm.evaluation.run import Run, write_whole
from resdec_vllm.evaluation.tuning import Tuning


def publish(run: Run, outcome: Outcome, tuning: Tuning | None, as_json: bool) -> None:
    summary = outcome.summary
    text = json.dumps(asdict(summary) | ({"tuning": asdict(tuning)} if tuning else {}), indent=2)
    heading, body = sections.heading(outcome), list(sections.of_outcome(outcome))
    if tuning:
        body.append(sections.of_tuning(tuning, summary))
    conclusions = list(sections.conclusions(summary, tuning))

    def write(folder: Path) -> Path:
        write_whole(folder / "summary.json", text + "\n")
        pages.write_page(
            page := folder / "report.html",
            "report.html",
            title=outcome.benchmark.title,
            heading=heading,
            conclusions=conclusions,
            plot=plots.differences(summary.overall),
            sections=[(isinstance(section, Grid), section) for section in body],
            galleries=[
                gallery
                for comparison in summary.overall.comparisons
                for gallery in examples.galleries(outcome, comparison, run.images)
            ],
        )
        return page

    page = _written_somewhere(run.folder, write)
    if as_json:
        print(text)
    else:
        link = [Cell(f"Report: {page}\n")] if page else []
        terminal.show([Cell(f"{heading}\n"), *body, *link, *conclusions])


def _written_somewhere(folder: Path, write: Callable[[Path], Path]) -> Path | None:
    """A run may lie in an archive, or in someone else's folder."""
    try:
        return write(folder)
    except OSError as error:
        problem = f"Cannot write to {folder} ({error.strerror})"
    try:
        page = write(Path(mkdtemp(prefix="resdec-report-")))
        outcome = f"so the summary and the page are in {page.parent}"
    except OSError:
        page, outcome = None, "nor to a temporary folder, so there is no page"
    print(printable(f"{problem}, {outcome}."), file=sys.stderr)
    return page
