"""The settings with which the course opens. This folder is one of Jupyter's for configuration."""

import os
from pathlib import Path


def configure_jupyter() -> None:
    """For a JupyterLab that this process starts. The user's own settings still come first."""
    folders = os.environ.get("JUPYTER_CONFIG_PATH"), str(Path(__file__).parent)
    os.environ["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, folders))
