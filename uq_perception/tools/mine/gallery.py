"""The picked frames and the faults as one web page, with its pictures inside."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

MEANINGS = {
    "anomaly": "something unknown is on the road",
    "novelty": "the scene is unlike the training data",
    "epistemic": "training gave little evidence of depth here",
    "interval": "the range of a near thing is unsure",
    "lidar": "the depth disagrees with the depth sensor",
    "motion": "the depth disagrees with the vehicle's motion",
    "rarity": "few of the frames that were searched look like this",
}
MAX_FAULTS = 100
STYLE = (
    "body{font:15px sans-serif;margin:2em}img{width:100%}figure{margin:0}"
    "main{display:grid;grid-template-columns:repeat(auto-fill,minmax(30em,1fr));gap:2em}"
    "figcaption,li{overflow-wrap:anywhere}"
)

Row = Mapping[str, Any]


def write_gallery(
    path: Path, summary: str, picks: Iterable[tuple[Row, bytes]], faults: Sequence[Row]
) -> None:
    """`picks` are rows of frames.csv, each with a JPEG, and `faults` those of faults.csv."""
    with path.open("w", encoding="utf-8", errors="backslashreplace") as page:
        page.write(
            "<!doctype html><html lang=en><meta charset=utf-8><title>Frames worth labelling</title>"
            f"<style>{STYLE}</style><h1>Frames worth labelling</h1><p>{escape(summary)}. "
            "The maps and the pre-labels are model-labelled.</p><main>\n"
        )
        page.writelines(_figure(row, jpeg) for row, jpeg in picks)
        page.write("</main>")
        if faults:
            page.write(f"<h2>Faults</h2><p>faults.csv lists all {len(faults)}.</p><ul>\n")
            page.writelines(
                f"<li>{_place(row)}: <b>{row['fault']}</b>; {escape(row['cause'])}</li>\n"
                for row in faults[:MAX_FAULTS]
            )
            page.write("</ul>")


def _place(row: Row) -> str:
    frame = f"frame {row['frame']}" if "frame" in row else ""
    return escape(", ".join(filter(None, [row["input"], row.get("topic"), frame])))


def _figure(row: Row, jpeg: bytes) -> str:
    return (
        f'<figure><a href="{escape(row["image"])}"><img alt="The frame and its maps" '
        f'src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"></a><figcaption>'
        f"<b>{row['rank']}. {row['reason']}</b>, score {row['score']:.2f}: "
        f"{MEANINGS[row['reason']]}<br>{_place(row)} ({escape(row['name'])})"
        "</figcaption></figure>\n"
    )
