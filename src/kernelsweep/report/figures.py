"""Figures as plotly.js reads them. The browser draws them, so a page costs no time to plot."""

import html
import importlib.util
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

Json = dict[str, Any]
REFERENCE, KERNEL, LIBRARY = "#8b949e", "#2f81f7", "#d29922"
SERIES = ("#2f81f7", "#e8710a", "#2da44e", "#bf5af2", "#e5534b", "#12a4af", "#b08800", "#db61a2", "#8b949e")


@dataclass
class Figure:
    title: str
    caption: str = ""
    plot: Json | None = None
    why_missing: str = ""


def missing(title: str, why: str) -> Figure:
    return Figure(title, why_missing=why)


def figure(title: str, caption: str, traces: list[Json], x: Json, y: Json, **layout: Any) -> Figure:
    if library() is None:
        return missing(title, "plots need the plotly package, which is not installed")
    return Figure(title, caption, {"data": traces, "layout": {"xaxis": x, "yaxis": y, **layout}})


def axis(title: str = "", **more: Any) -> Json:
    return {"title": {"text": title}, **more}


def label(text: str, longest: int = 120) -> str:
    """plotly.js reads some HTML tags in any label, links among them."""
    return html.escape(text if len(text) <= longest else text[: longest - 1] + "…", quote=False)


def rounded(value: float) -> float:
    return float(f"{value:.5g}")


@cache
def library() -> Path | None:
    spec = importlib.util.find_spec("plotly")
    script = Path(spec.origin).parent / "package_data" / "plotly.min.js" if spec and spec.origin else None
    return script if script and script.is_file() else None
