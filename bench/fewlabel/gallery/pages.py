"""An executed notebook as the site keeps it: its pictures in files, and nothing that differs from run to run."""

import base64
import json
from html import escape
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_output
from PIL import Image

from fewlabel.runtime.files import atomic, write_text

COLOURS = 96  # a small palette keeps the many frames of a slider small


def _frames(about: Any, page: Path, stem: str, alt: str) -> str:
    """A picture with a slider, which `theme/frames.js` moves over the saved frames."""
    frames = []
    for number, (value, png) in enumerate(about["frames"]):
        frames.append([value, address := f"../pages/pictures/{stem}-{number}.png"])
        with atomic(page.parent.parent / address.removeprefix("../")) as scratch:
            image = Image.open(BytesIO(base64.b64decode(png))).convert("RGB")
            image.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(scratch, "PNG")
    name, start = escape(about["sliders"][0]), about["start"]
    return (
        f'<div class="frames" data-frames="{escape(json.dumps(frames))}">'
        f'<label><input type="range" max="{len(frames) - 1}" value="{start}" autocomplete="off"> '
        f"{name} = <output>{frames[start][0]}</output></label>"
        f'<div class="picture"><img class="result" src="{frames[start][1]}" alt="{alt}"></div></div>'
    )


def _picture(output: Any, page: Path, stem: str) -> str:
    """The HTML of an image, which is put into a file named by `stem` unless a report has saved it."""
    about = output.metadata
    alt, still = escape(about.get("image/png", {}).get("alt", "")), about.get("sliders", [])
    if "frames" in about:
        shown, still = _frames(about, page, stem, alt), still[1:]
    else:
        address = f"../figures/{about['saved']}.png" if "saved" in about else f"../pages/pictures/{stem}.png"
        if "saved" not in about:
            with atomic(page.parent / f"pictures/{stem}.png") as scratch:
                scratch.write_bytes(base64.b64decode(output.data["image/png"]))
        shown = f'<div class="picture"><a href="{address}"><img class="result" src="{address}" alt="{alt}"></a></div>'
    names = ", ".join(f"<code>{escape(name)}</code>" for name in still)
    return shown + (f"<p><em>In Jupyter, a slider also changes {names}.</em></p>" if still else "")


def write_page(executed: Path, page: Path) -> None:
    """Save the executed notebook as `page`. Its code is folded away, but for the cells that are tagged `shown`."""
    numbers = count(1)

    def kept(output: Any) -> Any:
        if output.output_type == "stream":
            return output
        if output.output_type == "error":  # one that papermill lets pass, such as that of sys.exit()
            return new_output("stream", text=f"{output.ename}: {output.evalue}\n")
        if "image/png" not in output.data:
            return new_output("display_data", output.data, metadata=output.metadata)
        stem = "" if "saved" in output.metadata else f"{page.stem}-{next(numbers)}"
        notes = {each: output.metadata[each] for each in ("saved", "provenance") if each in output.metadata}
        return new_output("display_data", {"text/html": _picture(output, page, stem)}, metadata=notes)

    notebook = nbformat.read(executed, as_version=4)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.get("tags", [])]
    for cell in notebook.cells:
        is_folded = cell.cell_type == "code" and "shown" not in cell.metadata.get("tags", [])
        cell.metadata = {"tags": ["hide-input"]} if is_folded else {}
        if cell.cell_type == "code":  # progress bars and warnings belong to one run, and may name its paths
            cell.execution_count = None
            cell.outputs = [kept(output) for output in cell.outputs if output.get("name") != "stderr"]
    write_text(page, nbformat.writes(notebook) + "\n")


def read_pages(folder: Path) -> dict[str, Any]:
    """The pages that have been drawn into a profile's folder, by name."""
    return {path.stem: nbformat.read(path, as_version=4) for path in sorted(folder.glob("pages/[!.]*.ipynb"))}


def outputs_of(page: Any) -> list[Any]:
    return [output for cell in page.cells for output in cell.get("outputs", []) if "data" in output]
