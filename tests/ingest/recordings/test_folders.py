import os
import shutil
import threading
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import scenes
from passerby.core.errors import UnclearRecordings
from passerby.core.log import Topic, open_log
from passerby.core.privacy.retention import expire_site
from passerby.core.progress import Progress
from passerby.core.records import FinishedSource, digest
from passerby.core.storage.files import sha256_of
from passerby.ingest.pipeline import plan_files
from passerby.ingest.sources.arguments import parse_sources
from recorders import BEGAN, EXPORT, FRIGATE, SECONDS, SPANS, cut, file_away, run, spans
from running import answer, passerby

PARIS = ZoneInfo("Europe/Paris")


@pytest.mark.parametrize(("layout", "name"), [(FRIGATE, "{}"), (EXPORT, "NVR_{}_main")])
def test_segments_are_one_stream_for_each_camera(segments, log, settings, tmp_path, layout, name):
    for camera in "ab":
        file_away(segments, tmp_path / "rec", layout, camera)
    report, clusters = run(log, settings, tmp_path / "rec")
    assert (report.failures, spans(clusters)) == ([], 2 * SPANS)
    assert [each.camera for each in clusters] == [name.format(camera) for camera in "aaaabbbb"]
    assert len(log.table(Topic.SOURCES, FinishedSource)) == 2


def test_files_named_one_by_one_are_a_stream_too(segments, log, settings, tmp_path):
    assert spans(run(log, settings, *reversed(file_away(segments, tmp_path / "rec")))[1]) == SPANS


def test_a_dry_run_says_what_it_understood_and_writes_nothing(segments, tmp_path):
    file_away(segments, tmp_path / "rec")[2].unlink()
    (camera,) = answer("ingest", tmp_path / "rec", "--dry-run", "--data", tmp_path / "data")["cameras"]
    assert (camera["camera"], camera["files"], camera["start"]) == ("door", 4, "2026-06-01T10:59:50.000Z")
    assert camera["gaps"] == [["2026-06-01T10:59:58.000Z", "2026-06-01T11:00:02.000Z"]]
    assert "read in UTC" in passerby("ingest", tmp_path / "rec", "--dry-run", "--data", tmp_path / "data").stdout
    assert not (tmp_path / "data").exists()


def test_nothing_is_ingested_twice(segments, log, settings, tmp_path):
    files = file_away(segments, tmp_path / "rec", "{camera}/%Y%m%d_%H%M%S")
    first = run(log, settings, tmp_path / "rec")[1]
    renamed = shutil.copytree(tmp_path / "rec/door", tmp_path / "copy", copy_function=shutil.copy)
    files[0].unlink()
    for source, zone in ((tmp_path / "rec", "UTC"), (renamed, "UTC"), (tmp_path / "rec", "Asia/Tokyo")):
        report, clusters = run(log, settings.model_copy(update={"timezone": ZoneInfo(zone)}), source)
        assert (report.frames, report.skipped_files >= 4, clusters) == (0, True, first)


def test_a_file_that_fills_a_gap_is_read(segments, log, settings, tmp_path):
    (late := file_away(segments, tmp_path / "rec")[2]).unlink()
    run(log, settings, tmp_path / "rec")
    shutil.copy(segments[2], late)
    assert run(log, settings, tmp_path / "rec")[0].frames == SECONDS * scenes.FPS


def test_a_wrong_zone_is_corrected_by_again(segments, log, settings, tmp_path):
    file_away(segments, tmp_path / "rec", EXPORT, zone=PARIS)
    run(log, settings, tmp_path / "rec")
    assert spans(run(log, settings.model_copy(update={"timezone": PARIS}), tmp_path / "rec", again=True)[1]) == SPANS


def test_the_layout_that_is_always_in_utc_ignores_the_sites_zone(segments, log, settings, tmp_path):
    file_away(segments, tmp_path / "rec")
    assert spans(run(log, settings.model_copy(update={"timezone": PARIS}), tmp_path / "rec")[1]) == SPANS


def test_modification_times_that_show_another_zone_stop_the_work(segments, log, settings, tmp_path):
    for number, path in enumerate(file_away(segments, tmp_path / "rec", EXPORT, zone=PARIS), 1):
        os.utime(path, (0, BEGAN + SECONDS * number))
    with pytest.raises(UnclearRecordings, match=r"UTC\+2.*path_timezone"):
        run(log, settings, tmp_path / "rec")
    assert spans(run(log, settings.model_copy(update={"path_timezone": PARIS}), tmp_path / "rec")[1]) == SPANS


def test_both_passes_of_a_repeated_hour_are_read(segments, log, settings, tmp_path):
    settings, first = (
        settings.model_copy(update={"timezone": PARIS}),
        datetime(2026, 10, 25, 2, 30, tzinfo=PARIS).timestamp(),
    )
    for began in (first, first + 3601):
        for path in file_away(segments, tmp_path / "rec", EXPORT, began=began, zone=PARIS):
            os.utime(path, (0, began + 30))
        clusters = run(log, settings, tmp_path / "rec")[1]
    assert spans(clusters[:4], first) == spans(clusters[4:], first + 3601) == SPANS


def test_files_of_an_earlier_release_are_not_ingested_again(segments, log, settings, tmp_path):
    for path in file_away(segments, tmp_path / "rec"):
        log.put(Topic.SOURCES, digest("", sha256_of(path)), FinishedSource(path.stem, 1))
    report, clusters = run(log, settings, tmp_path / "rec")
    assert (report.skipped_files, clusters) == (5, [])


def test_overlapping_files_stop_the_work_and_name_the_fix(segments, log, settings, tmp_path):
    for camera in "ab":
        file_away(segments, tmp_path / "rec", camera=camera)
    with pytest.raises(UnclearRecordings, match="path_pattern"):
        run(log, settings, f"door={tmp_path / 'rec'}")
    assert log.is_empty(Topic.CLUSTERS)
    assert {each.camera for each in run(log, settings, f"b={tmp_path / 'rec'}")[1]} == {"b"}


def test_numbered_files_are_one_camera_and_need_a_time(segments, log, settings, tmp_path):
    (folder := tmp_path / "door").mkdir()
    paths = [shutil.copy(each, folder / f"{number:03}.mp4") for number, each in enumerate(segments)]
    with pytest.raises(UnclearRecordings, match="--start"):
        run(log, settings, folder)
    clusters = run(log, settings, folder, start=BEGAN)[1]
    assert (spans(clusters), clusters[0].camera) == (SPANS, "door")
    for number, path in enumerate(paths, 1):  # a recorder leaves each file's time at its end
        os.utime(path, (0, BEGAN + 100 + SECONDS * number))
    assert spans(run(log, settings, folder, again=True)[1], BEGAN + 100) == SPANS


def test_files_of_one_name_are_different_cameras(segments, settings, tmp_path):
    for camera in "ab":
        (tmp_path / "rec" / camera / "monday").mkdir(parents=True)
        shutil.copy(segments[0], tmp_path / "rec" / camera / "monday/video.mp4")
    (tmp_path / "rec/a/linked").symlink_to(tmp_path / "rec")
    plan = plan_files(parse_sources([str(tmp_path / "rec")]), None, settings, None, False)[0]
    assert sorted(plan.waiting) == ["a/monday/video", "b/monday/video"]


@pytest.mark.parametrize("stop_at", [2, 9, 13, 18])
def test_an_interruption_changes_no_cluster(segments, log, settings, tmp_path, monkeypatch, stop_at):
    monkeypatch.setattr("passerby.ingest.recordings.streams.STREAM_SECONDS", 7)
    file_away(segments, tmp_path / "rec")
    stop = threading.Event()

    class Stopping(Progress):
        def update(self, task, done, total):
            if done > stop_at:
                stop.set()

    run(log, settings, tmp_path / "rec", stop=stop, progress=Stopping())
    other = settings.model_copy(update={"data": tmp_path / "other"})
    with open_log(other) as unbroken:
        report, clusters = run(log, settings, tmp_path / "rec")
        assert (report.skipped_files, clusters) == (stop_at // 8 * 2, run(unbroken, other, tmp_path / "rec")[1])


def test_a_last_file_that_has_grown_is_read_again(log, settings, tmp_path):
    last = file_away(cut(tmp_path / "cut", "ts"), tmp_path / "rec")[-1]
    whole = last.read_bytes()
    last.write_bytes(whole[: len(whole) // 376 * 188])
    run(log, settings, tmp_path / "rec")
    last.write_bytes(whole)
    assert spans(run(log, settings, tmp_path / "rec")[1]) == SPANS


def test_a_bad_segment_is_named_and_the_rest_are_read(segments, log, settings, tmp_path):
    (bad := file_away(segments, tmp_path / "rec")[2]).write_bytes(b"junk" * 99)
    report, clusters = run(log, settings, tmp_path / "rec")
    assert ([bad.name in each for each in report.failures], spans(clusters)[-1]) == ([True], SPANS[-1])


def test_a_recorder_that_keeps_more_days_brings_nobody_back(segments, settings, tmp_path, monkeypatch):
    file_away(segments, tmp_path / "rec")
    now = time.time()
    for day in range(0, 40, 2):
        monkeypatch.setattr(time, "time", lambda day=day: now + day * 86400)
        with open_log(settings) as log:
            expire_site(log)
            report, clusters = run(log, settings, tmp_path / "rec")
        assert bool(report.frames) == (day == 0)
    assert clusters == []
