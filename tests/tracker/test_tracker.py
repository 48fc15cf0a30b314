import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import PasserbyError
from passerby.tracker import Tracker, smooth
from passerby.tracker.motchallenge import read_detections, track_detections, write_tracks


def walker(time, start=0.0, speed=80.0, score=0.9):
    return [start + speed * time, 50, start + speed * time + 40, 150, score]


def follow(times, boxes_at):
    tracker = Tracker()
    return [each for time in times for each in tracker.update(time, np.array(boxes_at(time)).reshape(-1, 5))]


@pytest.mark.parametrize("rate", [3, 5, 30])
def test_people_who_cross_keep_their_tracks_at_any_rate(rate):
    tracked_boxes = follow(np.arange(0, 5, 1 / rate), lambda time: [walker(time), walker(time, 410, -80, 0.8)])
    assert {(each.track, each.score) for each in tracked_boxes} == {(1, 0.9), (2, 0.8)}


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize(("hidden", "tracks"), [(1.0, 1), (2.0, 2)])
def test_age_is_in_seconds(rate, hidden, tracks):
    tracked_boxes = follow(np.arange(0, 6, 1 / rate), lambda time: [] if 2 < time < 2 + hidden else [walker(time)])
    assert len({each.track for each in tracked_boxes}) == tracks


def test_a_weak_box_continues_a_track_but_starts_none():
    times = np.arange(0, 4, 0.2)
    tracked_boxes = follow(
        times, lambda time: [walker(time, score=0.9 if time < 1 else 0.2), walker(time, 900, score=0.2)]
    )
    assert [each.track for each in tracked_boxes] == [1] * len(times)


@given(st.lists(st.lists(st.tuples(*[st.floats(-50, 200)] * 4, st.floats(0, 1)), max_size=6), max_size=12))
def test_no_track_or_box_is_used_twice_in_a_frame(frames):
    tracker = Tracker()
    for number, boxes in enumerate(frames):
        tracked_boxes = tracker.update(number / 5, np.array(list(set(boxes))).reshape(-1, 5))
        assert len({each.track for each in tracked_boxes}) == len(tracked_boxes)
        assert len({(*each.box, each.score) for each in tracked_boxes}) == len(tracked_boxes)
        assert {each.track for each in tracked_boxes} <= tracker.open_tracks


def test_smoothing_fills_gaps_and_lessens_noise():
    rng, times = np.random.default_rng(0), np.arange(0, 6, 0.2)
    tracked_boxes = follow(times, lambda time: [walker(time) + np.append(rng.normal(0, 3, 4), 0)])
    between = times[:-1] + 0.1
    error = smooth(tracked_boxes, between) - np.array([walker(time)[:4] for time in between])
    assert np.abs(error).mean() < 1.5  # the detections are off by 2.4


def test_a_detections_file_gives_a_box_on_every_frame(tmp_path):
    (path := tmp_path / "det.txt").write_text("".join(f"{n},-1,{3 * n},50,40,100,0.9\n" for n in range(31, 0, -6)))
    times, tracked_boxes = track_detections(read_detections(path), 30)
    assert write_tracks(tmp_path / "out.txt", tracked_boxes, times) == 1
    rows = np.loadtxt(tmp_path / "out.txt", delimiter=",")
    assert rows[:, 0].tolist() == list(range(1, 32))
    np.testing.assert_allclose(rows[:, 2], 3 * rows[:, 0], atol=2)


@pytest.mark.parametrize("text", ["", "1,2,3", "frame,id\n", "0,-1,1,1,5,5,0.9", "1,-1,1,1,5,5,87"])
def test_a_bad_detections_file_is_named(tmp_path, text):
    (path := tmp_path / "det.txt").write_text(text)
    with pytest.raises(PasserbyError, match=r"det\.txt"):
        read_detections(path)
