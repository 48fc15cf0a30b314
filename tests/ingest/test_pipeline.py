import shutil
import subprocess
import threading
from datetime import UTC
from itertools import pairwise

import numpy as np
import pytest
import scenes
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic, open_log
from passerby.core.progress import Progress
from passerby.core.records import Cluster
from passerby.core.video.decoder import Video
from passerby.core.video.frame_clock import FrameClock
from passerby.ingest.context import CameraRun, CameraSettings, IngestContext
from passerby.ingest.outbox import Outbox
from passerby.ingest.people.crops import candidate, choose
from passerby.ingest.people.detect_and_track import DetectAndTrack
from passerby.ingest.pipeline import ingest
from passerby.ingest.sources.arguments import parse_sources
from passerby.tracker import TrackedBox
from running import missing


def run(log, settings, *sources, **options):
    report = ingest(parse_sources([str(source) for source in sources]), log, settings, **options)
    return report, list(log.table(Topic.CLUSTERS, Cluster).values())


def test_each_walk_is_one_cluster_of_crops_a_second_apart(log, settings, clip):
    report, clusters = run(log, settings, f"door={clip}", start=scenes.START)
    assert (report.clusters, report.failures) == (24, [])
    starts = sorted(cluster.start - scenes.START for cluster in clusters)
    np.testing.assert_allclose(starts, [walk[1] for walk in scenes.crowd()], atol=0.21)
    for cluster in clusters:
        assert (cluster.camera, len(cluster.beside)) == ("door", 2)
        assert 2 <= len(cluster.crops) <= 3
        assert all(later.time - crop.time > 0.999 for crop, later in pairwise(cluster.crops))


def test_a_brief_track_is_dropped_and_a_long_one_is_cut_into_pieces(log, settings, tmp_path):
    video = scenes.write_video(tmp_path / "long.avi", [(1, 0, 50, 0), (2, 3, 0.8, 2)])
    clusters = run(log, settings, video)[1]
    assert (len(clusters), len({cluster.track for cluster in clusters})) == (4, 1)
    assert max(cluster.end - cluster.start for cluster in clusters) <= 15


def test_a_file_or_a_copy_of_it_adds_nothing_again(log, settings, clip, tmp_path):
    first = run(log, settings, clip)[1]
    report, second = run(log, settings, clip, shutil.copy(clip, tmp_path / "copy.avi"))
    assert (report.skipped_files, second) == (2, first)


def test_clusters_do_not_depend_on_threads_or_an_interruption(log, settings, clip, tmp_path):
    stop = threading.Event()

    class StopMidTrack(Progress):
        def update(self, task, done, total):
            if done > 10:
                stop.set()

    assert 0 < len(run(log, settings, clip, stop=stop, progress=StopMidTrack())[1]) < 24
    other = settings.model_copy(update={"data": tmp_path / "other", "threads": 5})
    with open_log(other) as unbroken:
        assert run(log, settings, clip)[1] == run(unbroken, other, clip)[1]


def test_bad_files_are_named_and_do_not_stop_the_others(log, settings, clip, tmp_path):
    (folder := tmp_path / "videos").mkdir()
    (folder / "a-empty.mp4").touch()
    (folder / "b-text.mp4").write_text("not a video\n" * 100)
    (folder / "c-notes.txt").write_text("not looked at\n" * 100)
    shutil.copy(clip, folder / "z:good.AVI")
    report, clusters = run(log, settings, folder, tmp_path / "gone.mp4", folder / "c-notes.txt")
    causes = [
        "a-empty.mp4 is empty",
        "b-text.mp4 is not a video",
        "gone.mp4 does not exist",
        "c-notes.txt holds no video",
    ]
    assert [cause in failure for cause, failure in zip(causes, report.failures, strict=True)] == [True] * 4
    assert len(clusters) == 24


@pytest.mark.parametrize(
    ("name", "options", "readable"),
    [("v.avi", {}, True), ("v.mkv", {}, True), ("v.mp4", {"movflags": "faststart"}, True), ("v.mp4", {}, False)],
)
def test_a_truncated_file_gives_what_it_has_and_says_so(log, settings, tmp_path, name, options, readable):
    whole = scenes.write_video(tmp_path / name, scenes.crowd(9), **options)
    (cut := tmp_path / f"cut-{name}").write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    report, clusters = run(log, settings, cut)
    assert "cut short" in report.failures[0]
    assert bool(clusters) == readable
    assert run(log, settings, cut)[0].failures == report.failures
    report, clusters = run(log, settings, whole)
    assert (report.failures, len(clusters)) == ([], 9)


def test_rotation_and_the_start_time_come_from_metadata(tmp_path):
    if not shutil.which("ffmpeg"):
        missing("ffmpeg is not installed")
    plain, turned = scenes.write_video(tmp_path / "plain.mp4", [(1, 0, 1, 0)]), tmp_path / "turned.mp4"
    tags = ["-metadata", "creation_time=2026-06-01T09:00:00Z", "-metadata:s:v", "rotate=90"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", plain, "-c", "copy", *tags, turned], check=True)
    shown = ["ffmpeg", "-v", "error", "-i", turned, "-frames", "1", "-f", "rawvideo", "-pix_fmt", "bgr24", "-"]
    expected = np.frombuffer(subprocess.check_output(shown), np.uint8).reshape(320, 360, 3)
    with Video(parse_sources([str(turned)])[0], 1) as video:
        assert video.created(UTC) == 1780304400
        assert np.abs(next(video.frames()).pixels() - expected.astype(int)).mean() < 1


def test_a_wrong_start_can_be_corrected(log, settings, clip):
    run(log, settings, clip, start=0)
    clusters = run(log, settings, clip, start=scenes.START, again=True)[1]
    assert (len(clusters), min(cluster.start for cluster in clusters)) == (24, scenes.START)


@pytest.mark.parametrize(
    ("argument", "label"),
    [
        ("door=rtsp://me:p@secret@127.0.0.1/x?pwd=secret", "rtsp://127.0.0.1/x"),
        ("rtsp://me:secret/secret@127.0.0.1/x", "rtsp://hidden"),
        ("http://127.0.0.1/x?pwd=p@secret", "http://hidden"),
        ("rtsp://127.0.0.1/user=me_password=secret_channel=2.sdp", "rtsp://127.0.0.1/user=me_password= channel=2"),
    ],
)
def test_a_password_is_in_no_label_or_camera_name(argument, label):
    (source,) = parse_sources([argument])
    assert (source.label, "secret" in repr(source)) == (label, False)


@pytest.mark.parametrize("argument", ["door=rtsp:/me:secret@127.0.0.1/x", "me:secret@127.0.0.1/x"])
def test_a_mistyped_url_is_not_echoed(argument):
    with pytest.raises(PasserbyError, match="neither a path") as caught:
        parse_sources([argument])
    assert "secret" not in str(caught.value)


@given(st.lists(st.none() | st.floats(-1e6, 1e6), min_size=2))
def test_time_runs_forwards_whatever_the_timestamps(timestamps):
    clock = FrameClock(0.04)
    seconds = [clock.advance(timestamp) for timestamp in timestamps]
    assert seconds[0] == 0
    assert all(earlier < later for earlier, later in pairwise(seconds))


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [([0, 1, 1800, 3, 4], [0, 1, 2, 3, 4]), ([0, 1, 1800, 1801, 1802], [0, 1, 2, 1801, 1802])],
)
def test_a_long_gap_is_believed_and_one_bad_timestamp_is_not(timestamps, expected):
    assert list(map(FrameClock(1).advance, timestamps)) == expected


def test_sharp_clear_crops_are_chosen_over_blurred_or_covered_ones():
    box, frame = np.array([20.0, 20, 60, 116]), np.zeros((140, 120, 3), np.uint8)
    frame[20:116, 20:60] = scenes.figure(1)
    alone, behind = np.array([[*box, 0.9]]), np.array([[*box, 0.9], [42, 25, 82, 125, 0.9]])
    views = [(0.0, np.full_like(frame, 90), alone), (0.5, frame, alone), (3.0, frame, behind)]
    candidates = [candidate(TrackedBox(1, time, box, 0.9), pixels, people, 32) for time, pixels, people in views]
    assert [each.tracked_box.time for each in choose(candidates, 6)] == [0.5]


def test_on_a_live_camera_someone_who_sits_still_is_never_long_out_of_the_record(log, settings, tmp_path):
    video = scenes.write_video(tmp_path / "sitting.avi", [(1, 2, 3, 0)], seconds=100, stay=True)
    with (
        DetectAndTrack(settings) as detector,
        Outbox(log, settings, stop := threading.Event()) as outbox,
        Video(parse_sources([str(video)])[0], 1) as opened,
    ):
        context = IngestContext(log, outbox, detector, CameraSettings(settings), stop, Progress())
        for seconds in CameraRun(context, "door", 0, "", is_behind=lambda: False).read(opened.frames()):
            clusters = log.table(Topic.CLUSTERS, Cluster).values()
            assert seconds - max([2, *(each.end for each in clusters)]) < 16
    assert len(clusters) == 2
