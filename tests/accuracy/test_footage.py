"""Accuracy on real footage. Each floor is a little under the figure in docs/measurements.md."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest
from running import answer, missing, passerby


def scored(*arguments):
    return json.loads(subprocess.check_output([sys.executable, *map(str, arguments)], timeout=500).splitlines()[-1])


def test_terrace_has_about_nine_people_who_are_found(shared, terrace):
    data = terrace.data
    scores = scored(shared / "tools/score_site.py", data, "--footage", terrace.footage, "--start", terrace.start)
    floors = {
        "found": 0.75,
        "other_camera_found": 0.7,
        "likely_precision": 0.88,
        "other_camera_mAP": 0.83,
        "identity_f1": 0.77,
        "identity_precision": 0.86,
    }
    assert {name: scores[name] for name, floor in floors.items() if scores[name] < floor} == {}
    assert (9 <= scores["identities"] <= 16, scores["present_told_none"] <= 0.05) == (True, True)
    (served,) = answer("models", "--data", data)["versions"]
    assert served["scores"]["held_back"] > served["base_scores"]["held_back"] + 0.1


@pytest.mark.parametrize(("clip", "floor"), [("PETS09-S2L1", 61), ("TUD-Stadtmitte", 63), ("MOT16-09", 45)])
def test_tracks_keep_their_hota(shared, tmp_path, clip, floor):
    if not find_spec("trackeval"):
        missing("TrackEval is not installed: pip install --no-deps trackeval tabulate")
    folder, out = shared / "data/tracking" / clip, tmp_path / "tracks.txt"
    passerby("track", next(folder.glob("video.*")), "--out", out, "--set", f"models={shared / 'models'}")
    assert scored(shared / "tools/score_tracks.py", folder / "gt.txt", out)["HOTA"] >= floor
