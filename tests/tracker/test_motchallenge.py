import numpy as np
import pytest
from passerby.core.errors import PasserbyError
from passerby.tracker import Tracker
from passerby.tracker.motchallenge import read_detections

CLEAN = "1,-1,10.5,20,40,100,0.9,-1,-1,-1\n2,-1,12,20,40,100,0.8,-1,-1,-1\n"
HEADER = "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"


@pytest.fixture
def read(tmp_path):
    return lambda text: (tmp_path / "det.txt").write_text(text) and read_detections(tmp_path / "det.txt")


@pytest.mark.parametrize(
    "saved",
    [
        HEADER + CLEAN,
        "Detections, door\n\n" + HEADER.upper() + CLEAN.replace("\n", "\r\n,,,\n"),
        "\ufeff" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",-1,1", ",,1"),
        '# made by "our own model\n' * 30 + CLEAN.replace("\n", " # a note\n"),
        "# Detections made by our own model on the door today\n\t" + CLEAN.replace(",", " "),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    ],
)
def test_detections_as_people_save_them_read_like_clean_ones(read, saved):
    np.testing.assert_array_equal(read(saved), [[1, 10.5, 20, 50.5, 120, 0.9], [2, 12, 20, 52, 120, 0.8]])


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.replace("12,20", "12,"), "line 2 has no top"),
        (CLEAN.replace("1,-1,10", ",-1,10"), "line 1 has no frame"),
        (CLEAN.replace("0.8", "high"), "line 2 has 'high' for its score"),
        (CLEAN.replace("0.8", "80"), "line 2 has a bad score"),
        ("frame,id,x1,y1,x2,y2,score\n" + CLEAN, "line 1 names other columns"),
        ("frame,id,x_center,y_center,width,height,conf\n" + CLEAN, "line 1 names other columns"),
        ("frame,left,top,width,height,score\n" + CLEAN, "line 1 names other columns"),
        ("1,-1,10\n" + CLEAN, "line 1 has no top"),
        (CLEAN.replace("12,", '"1,010",'), "line 2 has '1,010' for its left"),
        (CLEAN.replace("12,", "nan,"), "line 2 has a bad number"),
        (CLEAN.replace("40,100", "0.1,0.3"), "under a pixel"),
        (HEADER, "no detections"),
        (CLEAN * 2001, "over 2,000 boxes in frame 1"),
    ],
    ids=lambda each: each[-24:],
)
def test_bad_detections_are_named_by_their_line(read, saved, message):
    with pytest.raises(PasserbyError, match=message):
        read(saved)


def test_the_tracker_takes_plain_lists():
    tracker = Tracker()
    assert tracker.update(0, []) == []
    assert [each.track for each in tracker.update(0.1, [[10, 20, 50, 120, 0.9]])] == [1]
