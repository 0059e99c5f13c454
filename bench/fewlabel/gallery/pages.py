"""An executed notebook as the site keeps it: its pictures in files, and nothing that differs from run to run."""

import base64
from html import escape
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_output

from fewlabel.runtime.files import atomic, write_text
from fewlabel.teaching.show import WIDGET

SLIDERS = "<p><em>In Jupyter, this picture has sliders.</em></p>"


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
        if name := output.metadata.get("saved"):
            address = f"../figures/{name}.png"
        else:
            address = f"pictures/{page.stem}-{next(numbers)}.png"
            with atomic(page.parent / address) as scratch:
                scratch.write_bytes(base64.b64decode(output.data["image/png"]))
        alt = escape(output.metadata.get("image/png", {}).get("alt", ""))
        image = f'<a href="{address}"><img class="result" src="{address}" alt="{alt}"></a>'
        notes = {each: output.metadata[each] for each in ("saved", "provenance") if each in output.metadata}
        return new_output("display_data", {"text/html": image + SLIDERS * (WIDGET in output.data)}, metadata=notes)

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
