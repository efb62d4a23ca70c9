"""Runs notebooks on the simulator and saves them, ready to commit. By default it takes them all.

python notebooks/refresh.py [NOTEBOOK ...]
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

from lab.base.storage import write_atomically
from lab.exercises import course, standing

METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def is_progress(output: nbformat.NotebookNode) -> bool:
    """The simulator's progress line erases itself, and leaves only blanks."""
    return output.get("name") == "stderr" and not output.text.strip()


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    manager = AsyncKernelManager()
    manager.kernel_spec_manager.kernel_dirs = []  # this Python, whatever kernels are registered
    client = NotebookClient(
        notebook, manager, record_timing=False, store_widget_state=False, coalesce_streams=True
    )
    with TemporaryDirectory() as folder:
        Path(folder, standing.FOLDER).mkdir()  # so that the progress shown is a newcomer's
        client.execute(cwd=folder, cleanup_kc=True)
    # Without saved widget state, a reader such as GitHub shows each panel's still picture.
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_progress(output)]
    write_atomically(path, (nbformat.writes(notebook) + "\n").encode())


if __name__ == "__main__":
    os.environ["KERNEL_LAB_BACKEND"] = "sim"
    for path in [Path(name) for name in sys.argv[1:]] or course.notebooks():
        print(path.name, flush=True)
        refresh(path)
