"""Working an incident, and looking after cameras, by commands alone."""

import time
import zipfile
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import cv2
import pytest
import scenes
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.records import AuditEntry
from passerby.core.settings import Settings
from passerby.ingest.dates import parse_time
from passerby.trainer.refine.job import refine
from recorders import clusters_in, file_away, run
from running import answer, passerby


def test_from_a_frame_to_the_evidence(segments, log, settings, tmp_path):
    file_away(segments, tmp_path / "rec", began=int(time.time()) - 300)
    clusters, site = run(log, settings, tmp_path / "rec")[1], ("--data", settings.data)
    refine(log, settings)
    cv2.imwrite(frame := tmp_path / "frame.png", scenes.frame_of(9, 3))
    searching = ("search", frame, "--set", f"detector={scenes.DETECTOR}", *site)
    assert "--person 2" in passerby(*searching, code=1, cwd=tmp_path).stderr
    assert (cv2.imread(tmp_path / "frame-people.jpg") != cv2.imread(frame)).any()
    best = answer(*searching, "--person", 2, "--since", "10 minutes ago")[0]
    assert best["cluster"] == clusters[2].id
    assert answer(*searching, "--person", 2, "--since", "2 minutes ago") == []
    for by in (("--cluster", best["cluster"]), ("--identity", best["identity"])):
        assert answer("search", *by, *site)[0]["identity"] == best["identity"]
    assert [each["cluster"] for each in answer("timeline", *site)] == [each.id for each in clusters]
    assert best["file"] in passerby("timeline", best["cluster"], *site).stdout
    passerby("clip", best["cluster"], "--out", tmp_path / "x.mp4", "--scene", tmp_path / "x.jpg", *site)
    assert (cv2.VideoCapture(tmp_path / "x.mp4").read()[0], cv2.imread(tmp_path / "x.jpg").shape) == (
        True,
        (360, 320, 3),
    )
    assert "overwrite" in passerby("clip", best["cluster"], "--out", best["file"], *site, code=1).stderr
    made = answer(
        "export", "--identity", best["identity"], "--confirmed", best["cluster"], "--out", tmp_path / "x.zip", *site
    )
    assert (made["confirmed"], made["clips"], zipfile.ZipFile(tmp_path / "x.zip").testzip()) == (
        1,
        made["sightings"],
        None,
    )
    actions = {each.action for each in log.table(Topic.AUDIT, AuditEntry).values()}
    assert actions == {"search", "browse", "timeline", "scene", "clip", "export"}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("10 minutes ago", 600), ("an hour ago", 3600), ("1h 30m ago", 5400), (" 2 Days ago", 172800), ("now", 0)],
)
def test_a_time_may_be_relative(text, seconds):
    assert time.time() - parse_time(text, "--since", Settings()) == pytest.approx(seconds, abs=60)


def test_yesterday_is_the_sites():
    zone = ZoneInfo("Asia/Tokyo")
    moment = datetime.fromtimestamp(parse_time("yesterday at 9pm", "--since", Settings(timezone=zone)), zone)
    assert (moment.date(), moment.hour) == (datetime.now(zone).date() - timedelta(days=1), 21)


def test_a_renamed_camera_keeps_its_clusters_their_age_and_its_erasures(log, settings):
    site, (first, second, erased, late) = ("--data", settings.data), scenes.site(4, cameras=1)
    publish_clusters(log, [first, second, scenes.cluster(9, 0, camera=1)])
    passerby("erase", "--camera", "cam0", "--since", erased.start, "--until", erased.end, "--yes", *site)
    age = log.held(Topic.CLUSTERS)[first.id][1]
    assert "--yes" in passerby("cameras", "rename", "cam0", "cam1", *site, code=1).stderr
    passerby("cameras", "rename", "cam0", "hall", *site)
    passerby("cameras", "rename", "hall", "lobby", *site)
    assert publish_clusters(log, [erased, late]) == 1
    assert log.held(Topic.CLUSTERS)[first.id] == ("lobby", age)
    assert len(answer("timeline", "--on", "lobby", *site)) == 3
    listed = answer("cameras", "retire", "cam1", *site)
    assert [(each["camera"], each["state"], each["former_names"]) for each in listed] == [
        ("cam1", "retired", []),
        ("lobby", "recorded", ["cam0", "hall"]),
    ]
    passerby("cameras", "restore", "cam0", *site)
    publish_clusters(log, [scenes.cluster(7, 5000)])
    assert "cam0" in {each.camera for each in clusters_in(log)}
    assert "No cluster" in passerby("cameras", "retire", "typo", *site, code=1).stderr


def test_a_snapshot_shows_regions_and_detections(segments, tmp_path):
    file_away(segments[:2], tmp_path / "rec")
    (config := tmp_path / "site.toml").write_text(
        f'detector = "{scenes.DETECTOR}"\n[[cameras]]\nname = "hall"\n'
        f'url = "{tmp_path}/rec"\nignore = [[0, 0, 1, 0.33]]'
    )
    taken = answer(
        "cameras", "snapshot", "hall", "--config", config, "--out", tmp_path / "s.jpg", "--data", tmp_path / "no"
    )
    blue, _, red = cv2.imread(tmp_path / "s.jpg")[70, 60].astype(int)
    assert (taken["people"], taken["ignored"], red - blue > 40, (tmp_path / "no").exists()) == (1, 1, True, False)
