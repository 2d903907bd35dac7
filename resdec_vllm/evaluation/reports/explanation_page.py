"""An explanation, printed in short and written as a page."""

from pathlib import Path

from resdec_vllm.evaluation.errors import EvaluationError
from resdec_vllm.evaluation.explanation import resdec
from resdec_vllm.evaluation.explanation.answers import Explanation
from resdec_vllm.evaluation.reports import pages, plots, terminal
from resdec_vllm.evaluation.reports.sections import Cell


def require_a_page(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or not path.parent.is_dir():
        raise EvaluationError(f"--out must be an .html file in a folder that exists, got {path}")


def publish(found: Explanation, path: Path) -> None:
    picture, label = found.picture, found.method.label
    name = "Grounded decoding" if found.method.grounded else "ResDec"
    drawn = {
        at: plots.change(each) if isinstance(each, resdec.Change) else plots.evidence(each, picture)
        for at, each in found.changes.items()
    }
    template = "grounded.html" if found.method.grounded else "resdec.html"
    image = picture.thumbnail_url()
    pages.write_page(path, template, found=found, name=name, image=image, plots=drawn)
    changed = f"{name} changed {len(found.changes)} of its {len(found.pieces)} tokens: see {path}"
    terminal.show(map(Cell, (f"standard: {found.standard}", f"{label}: {found.guided}", changed)))
