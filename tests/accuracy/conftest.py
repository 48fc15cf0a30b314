from pathlib import Path

import pytest
from running import missing


@pytest.fixture(scope="session")
def shared():
    """Labelled footage and its scorers, which may not be redistributed, in a folder beside the clone."""
    if not (folder := Path(__file__).resolve().parents[3] / "shared").is_dir():
        missing("no labelled footage: it is looked for in ../shared")
    return folder
