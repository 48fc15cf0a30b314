import os
import shutil
import signal
import threading
from contextlib import contextmanager
from functools import partial

import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.records import CameraHealth, FinishedSource
from passerby.core.settings import Camera, load_settings
from passerby.core.site.cameras import rename_camera, retire_camera
from passerby.ingest.outbox import Outbox
from passerby.ingest.pipeline import ingest
from passerby.ingest.recordings import following
from passerby.ingest.recordings.listing import FolderListing
from passerby.ingest.sources.arguments import site_sources
from recorders import FRIGATE, SPANS, clusters_in, cut, file_away, path_of, run, spans
from running import background, command, eventually


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name in ("POLL_SECONDS", "QUIET_SECONDS"):
        monkeypatch.setattr(following, name, 0.1)
    monkeypatch.setattr("passerby.ingest.fleet.NAMES_SECONDS", 0.2)
    monkeypatch.setattr("passerby.ingest.outbox.HEALTH_SECONDS", 0.1)


@contextmanager
def followed(log, settings, *arguments):
    stop, reports, sources_of = threading.Event(), [], partial(site_sources, arguments, may_be_none=True)
    options = {"stop": stop, "follow_folders": True, "sources_of": sources_of}
    thread = threading.Thread(target=lambda: reports.append(ingest(sources_of(settings), log, settings, **options)))
    thread.start()
    try:
        yield reports
    finally:
        stop.set()
        thread.join()


def reached(log, seconds):
    return eventually(lambda: any(end >= seconds for _, end in spans(clusters_in(log))))


@pytest.mark.parametrize("suffix", ["mp4", "ts", "mkv"])
def test_files_are_read_once_as_they_come_even_if_written_in_halves(log, settings, tmp_path, suffix):
    (root := tmp_path / "rec").mkdir()
    with followed(log, settings, str(root)) as reports:
        for number, segment in enumerate(cut(tmp_path / "cut", suffix)):
            data, path = segment.read_bytes(), path_of(root, FRIGATE, "door", number, segment.suffix)
            with path.open("wb", buffering=0) as file:
                file.write(data[: (half := len(data) // 376 * 188)])
                threading.Event().wait(0.8)
                file.write(data[half:])
            reached(log, min(4 * number + 4, 19))  # people who are still in view are searchable already
            if number == 2:
                shutil.rmtree(root / "2026-06-01/10")
    assert (reports[0].failures, spans(clusters_in(log))) == ([], SPANS)
    assert run(log, settings, root)[0].frames == 0


def test_a_backlog_is_read_beside_new_files(segments, log, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "MAX_BACKLOG_SECONDS", 1)
    file_away(segments, tmp_path / "rec")
    with followed(log, settings, str(tmp_path / "rec")):
        eventually(lambda: spans(clusters_in(log)) == [*SPANS[:3], (14, 16), (16, 19)])
        eventually(lambda: any(each.clusters for each in log.table(Topic.SOURCES, FinishedSource).values()))
    assert run(log, settings, tmp_path / "rec")[0].frames == 0


def test_config_cameras_pick_theirs_out_of_one_folder(segments, log, settings, tmp_path):
    for camera in "abc":
        file_away(segments, tmp_path / "rec", camera=camera)
    cameras = tuple(Camera(name=name, url=str(tmp_path / "rec")) for name in "ac")
    with followed(log, settings.model_copy(update={"cameras": cameras})):
        eventually(lambda: spans(clusters_in(log)) == 2 * SPANS)
    assert {each.camera for each in clusters_in(log)} == {"a", "c"}


def test_cameras_follow_the_config_and_their_renaming_and_retiring(segments, log, settings, tmp_path, caplog):
    def configure(*names, more=""):
        entries = "".join(f'[[cameras]]\nname = "{name}"\nurl = "{tmp_path / name}"\n' for name in names)
        (tmp_path / "site.toml").write_text(f'detector = "{scenes.DETECTOR}"\n{more}\n{entries}')

    def healthy():
        return set(log.table(Topic.CAMERAS, CameraHealth))

    for name in "abc":
        file_away(segments[:2], tmp_path / name)
    configure("a", "b")
    with followed(log, load_settings(tmp_path / "site.toml", {"data": settings.data})):
        eventually(lambda: healthy() == {"a", "b"} and len(clusters_in(log)) == 4)
        configure("a", more="nonsense")
        eventually(lambda: "was not applied" in caplog.text)
        configure("a", "c")
        eventually(lambda: healthy() == {"a", "c"} and len(clusters_in(log)) == 6)
        assert rename_camera(log, "a", "hall", {"a": 2}) == 2
        retire_camera(log, "c", {"c": 2})
        eventually(lambda: healthy() == {"hall"})
        for name in "ca":
            shutil.copy(segments[2], path_of(tmp_path / name, FRIGATE, "door", 2))
        reached(log, 12)
    assert {each.camera for each in clusters_in(log) if spans([each])[0][1] > 8} == {"hall"}
    assert {each.camera for each in clusters_in(log)} == {"hall", "b", "c"}


def test_sighup_does_not_end_ingest(segments, log, settings, tmp_path):
    file_away(segments[:1], tmp_path / "rec")
    arguments = ("ingest", tmp_path / "rec", "--follow", "--data", settings.data, "--detector", scenes.DETECTOR)
    with background(command(*arguments)) as process:
        reached(log, 4)
        process.send_signal(signal.SIGHUP)
        shutil.copy(segments[1], path_of(tmp_path / "rec", FRIGATE, "door", 1))
        reached(log, 8)
    assert process.returncode == 0


def test_only_folders_that_changed_are_listed_again(tmp_path, monkeypatch):
    monkeypatch.setattr("passerby.ingest.recordings.listing.SETTLED_SECONDS", -1)
    for hour in range(20):
        (tmp_path / str(hour)).mkdir()
        (tmp_path / str(hour) / "a.mp4").touch()
        os.utime(tmp_path / str(hour), (0, 0))
    listing, listed, scandir = FolderListing(str(tmp_path)), [], os.scandir
    assert len(listing.new_videos()) == 20
    (tmp_path / "7/b.mp4").touch()
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    assert (listing.new_videos(), listed) == ([str(tmp_path / "7/b.mp4")], [str(tmp_path), str(tmp_path / "7")])


def test_a_share_that_goes_away_for_a_while_loses_and_repeats_nothing(segments, log, settings, tmp_path):
    files = file_away(segments[:3], root := tmp_path / "rec")
    with followed(log, settings, str(root)) as reports:
        reached(log, 12)
        files[0].unlink()
        root.rename(tmp_path / "away")
        root.mkdir()
        eventually(lambda: (health := log.table(Topic.CAMERAS, CameraHealth)) and health["door"].problem)
        (tmp_path / "away").rename(root)
        for number in (3, 4):
            shutil.copy(segments[number], path_of(root, FRIGATE, "door", number))
        reached(log, 19)
    assert (reports[0].failures, reports[0].frames, spans(clusters_in(log))) == ([], 200, SPANS)


def test_files_are_read_again_after_a_fault(segments, log, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "RETRY_SECONDS", 0.1)
    faults = [PasserbyError("The disk is full.")] * 2

    def publish(*arguments):
        if faults:
            raise faults.pop()
        return publish_clusters(*arguments)

    monkeypatch.setattr("passerby.ingest.outbox.publish_clusters", publish)
    monkeypatch.setattr("passerby.core.retry.RETRY_SECONDS", 0.1)
    file_away(segments, tmp_path / "rec")
    with followed(log, settings, str(tmp_path / "rec")):
        eventually(lambda: spans(clusters_in(log)) == SPANS)


def test_a_crash_beside_a_backlog_doubles_nothing(segments, log, settings, tmp_path, monkeypatch):
    file_away(segments, tmp_path / "rec")
    finish = Outbox.finish
    with monkeypatch.context() as crashing:
        crashing.setattr(following, "MAX_BACKLOG_SECONDS", 1)
        crashing.setattr(Outbox, "finish", lambda self, key, done: done.span.files or finish(self, key, done))
        with followed(log, settings, str(tmp_path / "rec")):
            eventually(lambda: spans(clusters_in(log))[3:] == [(14, 16), (16, 19)])
    before = clusters_in(log)
    report, after = run(log, settings, tmp_path / "rec")
    assert (report.frames, [each.id for each in after]) == (200, [each.id for each in before])


def test_numbered_files_that_arrive_singly_keep_their_folders_apart(segments, log, settings, tmp_path):
    for camera in "ab":
        (tmp_path / "rec" / camera).mkdir(parents=True)
    with followed(log, settings, str(tmp_path / "rec")):
        threading.Event().wait(1)
        for number, camera in enumerate("ab"):
            shutil.copy(segments[number], tmp_path / "rec" / camera / "seg000.mp4")
            eventually(lambda camera=camera: f"{camera}/seg" in {each.camera for each in clusters_in(log)})
