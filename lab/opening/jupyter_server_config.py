"""Jupyter's server runs this file. It does not import `lab`, which would slow its start."""

from pathlib import Path
from typing import Any

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
from nbformat.v4 import new_output

_STILL = (Path(__file__).parents[1] / "widgets/static/still.html").read_text(encoding="utf-8")


class CourseFiles(AsyncLargeFileManager):
    """A panel that the first release saved gets the output that stands in for it when reopened."""

    def mark_trusted_cells(self, nb: Any, path: str = "") -> None:
        super().mark_trusted_cells(nb, path)  # first, since the signature covers the outputs
        for cell in nb.cells:
            data = cell.outputs[-1].get("data", {}) if cell.get("outputs") else {}
            if "image/png" in data and data.get("text/plain", "").endswith(" panel>"):
                still = _STILL.replace("PICTURE", data["image/png"].strip())
                cell.outputs.append(new_output("display_data", {"text/html": still}))


globals()["c"].ServerApp.contents_manager_class = CourseFiles
