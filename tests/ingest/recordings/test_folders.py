import os
import shutil
import threading
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import scenes
from passerby.core.errors import UnclearRecordings
from passerby.core.gallery.clusters import Gallery
from passerby.core.gallery.identities import Identities
from passerby.core.log import Topic, open_log
from passerby.core.privacy.audit import Requester
from passerby.core.privacy.erasure import ErasureTarget, erase
from passerby.core.privacy.retention import expire_site
from passerby.core.progress import Progress
from passerby.core.records import FinishedSource, digest
from passerby.core.site.cameras import rename_camera
from passerby.core.storage.files import sha256_of
from passerby.ingest import pipeline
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
    assert all(each.renewed for each in log.table(Topic.SOURCES, FinishedSource).values())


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
    plan = pipeline.dry_run(parse_sources([str(tmp_path / "rec")]), None, settings, None, False)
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


def test_another_recorders_files_of_the_same_name_and_time_are_read(segments, log, settings, tmp_path):
    file_away(segments, tmp_path / "one", EXPORT)
    file_away(segments[1:4], tmp_path / "two", EXPORT, began=BEGAN + 1)
    run(log, settings, tmp_path / "one")
    assert run(log, settings, tmp_path / "two")[0].frames == 3 * SECONDS * scenes.FPS


def test_a_name_picks_out_a_camera_that_is_below_other_folders(segments, log, settings, tmp_path):
    for number, camera in enumerate("ab"):
        file_away(segments[:2], tmp_path / "rec/new", "{camera}.%Y%m%d_%H%M%SZ", camera, began=BEGAN + 100 * number)
    assert spans(run(log, settings, f"a={tmp_path / 'rec'}")[1]) == [(1, 7), (3, 8)]


def test_events_in_folders_of_their_own_are_one_camera(segments, log, settings, tmp_path):
    for number, each in enumerate(segments):
        (folder := tmp_path / f"events/1/2026-06-01/{4501 + number}").mkdir(parents=True)
        shutil.copy(each, folder / f"{folder.name}-video.mp4")
    assert {each.camera for each in run(log, settings, tmp_path / "events", start=BEGAN)[1]} == {"1/video"}


@pytest.mark.parametrize("change", ["zone", "name", "first file", "settings"])
def test_an_erased_person_stays_erased_when_files_are_read_again(segments, log, settings, tmp_path, change):
    files, source = file_away(segments, tmp_path / "rec"), f"door={tmp_path / 'rec'}"
    third = run(log, settings, source)[1][2]
    by_time = ErasureTarget(camera="door", since=BEGAN + 12, until=BEGAN + 13)
    with Gallery(settings.data) as gallery, Identities(settings.data) as identities:
        erase(by_time if change == "zone" else ErasureTarget([third.id]), Requester("test"), log, gallery, identities)
    if change == "name":
        rename_camera(log, "door", "hall", {"door": 3})
        source = f"hall={tmp_path / 'rec'}"
    elif change == "first file":
        files[0].unlink()
    update = {"zone": {"path_timezone": PARIS}, "settings": {"detections_per_second": 4}}.get(change, {})
    clusters = run(log, settings.model_copy(update=update), source, again=True)[1]
    found = spans(clusters, BEGAN - 7200 * (change == "zone"))
    assert set(found) == {*SPANS[:2], SPANS[3]}
    assert change == "settings" or len(found) == 3
