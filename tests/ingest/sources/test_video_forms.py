"""One clip, as recorders and phones would have saved it."""

import shutil
import struct
import subprocess

import av
import cv2
import numpy as np
import pytest
import scenes
from passerby.core.images import is_featureless
from passerby.core.log import Topic
from passerby.core.progress import Progress
from passerby.core.records import Cluster
from passerby.core.settings import Camera
from passerby.ingest.people.static_objects import MotionEvidence, StaticPatch
from passerby.ingest.pipeline import ingest
from passerby.ingest.sources.arguments import parse_sources
from running import missing

WALKS = scenes.crowd(9)
X264 = "-c:v libx264 -preset veryfast -crf 16 -g 10"
FORMS = {
    "h265.mkv": "-c:v libx265 -preset ultrafast -crf 16 -x265-params log-level=none",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -b:v 1M",
    "mjpeg.avi": "-c:v mjpeg -q:v 2",
    "mpeg2.mpg": "-c:v mpeg2video -q:v 2 -r 25",
    "interlaced.ts": f"{X264} -flags +ilme+ildct",
    "wmv.wmv": "-c:v wmv2 -q:v 2",
    "flash.flv": X264,
    "bare.h264": X264,
    "ten bits.mov": f"{X264} -pix_fmt yuv422p10le",
    "fragmented.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "odd size.mkv": f"{X264} -vf scale=479:539,setsar=1 -pix_fmt yuv444p",
    "half width.mp4": f"{X264} -vf scale=160:360,setsar=2",
    "sixty.mp4": f"{X264} -r 60",
    "variable rate.mkv": f"{X264} -vf select='lt(t,5)+not(mod(n,2))' -fps_mode vfr",
    "late start.ts": f"{X264} -output_ts_offset 5000",
    "jitter.mkv": f"{X264} -vf settb=1/1000,setpts=PTS+40*random(0) -fps_mode passthrough -enc_time_base 1/1000",
    "wrapping.ts": f"{X264} -output_ts_offset 95437",
    "mislabelled.mkv": f"{X264} -colorspace ycgco",
    "night.mp4": f"{X264} -vf format=gray,lut=y=val/5 -pix_fmt yuv420p",
    "-a=b: 'café' %d.MP4": X264,
}


def ffmpeg(source, options, target):
    subprocess.run(["ffmpeg", "-v", "error", "-i", source, *options.split(), f"file:{target}"], check=True)
    return target


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    if not shutil.which("ffmpeg"):
        missing("ffmpeg is not installed")
    return scenes.write_video(tmp_path_factory.mktemp("forms") / "clean.avi", WALKS)


def run(log, settings, source, **options):
    report = ingest(parse_sources([str(source)]), log, settings, start=0, **options)
    return report.failures, list(log.table(Topic.CLUSTERS, Cluster).values())


def assert_walks(clusters, walks=WALKS):
    """Each walk once, at its time, upright and in its lane."""
    spans = sorted((cluster.start, cluster.end) for cluster in clusters)
    np.testing.assert_allclose(spans, [(start, start + seconds) for _, start, seconds, _ in walks], atol=0.55)
    for left, top, right, bottom in [cluster.crops[0].box for cluster in clusters]:
        height = bottom - top
        assert 2 < height / (right - left) < 2.8
        assert np.abs(top / height * 96 - np.array([12, 128, 244])).min() < 12


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_clips_tracks(clean, log, settings, tmp_path, name):
    failures, clusters = run(log, settings, ffmpeg(clean, FORMS[name], tmp_path / name))
    assert failures == []
    assert_walks(clusters)


@pytest.mark.parametrize(("stored", "degrees"), [("transpose=1", 90), ("hflip,vflip", 180), ("transpose=2", 270)])
def test_rotation_metadata_is_applied(clean, log, settings, tmp_path, stored, degrees):
    sideways = ffmpeg(clean, f"{X264} -vf {stored}", tmp_path / "sideways.mp4")
    clusters = run(log, settings, ffmpeg(sideways, f"-c copy -metadata:s:v rotate={degrees}", tmp_path / "phone.mp4"))[
        1
    ]
    assert_walks(clusters)
    assert all(cluster.crops[0].box[0] < cluster.crops[-1].box[0] for cluster in clusters)


def test_a_title_that_is_not_utf8_does_no_harm(clean, log, settings, tmp_path):
    latin = ffmpeg(clean, f"{X264} -metadata title=caf\udce9", tmp_path / "titled.mkv")
    assert b"caf\xe9" in latin.read_bytes()
    assert_walks(run(log, settings, latin)[1])


@pytest.mark.parametrize("second_half", ["", "-vf scale=640:720"])
def test_timestamps_that_run_backwards_and_a_change_of_size(clean, log, settings, tmp_path, second_half):
    parts = [ffmpeg(clean, f"{X264} {cut}", tmp_path / f"{cut[:3]}.ts") for cut in ("-t 4", f"-ss 4 {second_half}")]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_walks(run(log, settings, joined)[1])


@pytest.mark.parametrize("suffix", ["ts", "mkv", "mp4"])
def test_damage_in_the_middle_is_said_and_the_rest_is_read(clean, log, settings, tmp_path, suffix):
    data = bytearray((path := ffmpeg(clean, X264, tmp_path / f"hurt.{suffix}")).read_bytes())
    data[len(data) * 45 // 100 : len(data) * 55 // 100] = bytes(len(data) * 55 // 100 - len(data) * 45 // 100)
    path.write_bytes(data)
    failures, clusters = run(log, settings, path)
    assert "damaged" in failures[0]
    assert_walks([each for each in clusters if not 4 < each.start < 8.5], WALKS[:3] + WALKS[6:])


def test_a_hole_in_a_matroska_file_is_said_though_every_frame_left_is_whole(clean, log, settings, tmp_path):
    path = ffmpeg(clean, f"{X264} -bf 0", tmp_path / "hole.mkv")
    with av.open(path) as video:
        ends = [packet.pos + 4 + packet.size for packet in video.demux() if packet.size]  # a block's header is 4 bytes
    data = bytearray(path.read_bytes())
    data[ends[55] : ends[65]] = bytes(ends[65] - ends[55])
    path.write_bytes(data)
    assert "damaged" in run(log, settings, path)[0][0]


def test_joined_recordings_whose_stream_changes_are_not_passed_as_whole(clean, log, settings, tmp_path):
    parts = [ffmpeg(clean, f"{X264} -mpegts_start_pid {pid}", tmp_path / f"{pid}.ts") for pid in (256, 768)]
    (joined := tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert "another stream" in run(log, settings, joined)[0][0]


def test_a_file_still_being_written_is_said_to_be_and_is_completed_later(clean, log, settings, tmp_path):
    whole = ffmpeg(clean, X264, tmp_path / "whole.ts").read_bytes()
    (path := tmp_path / "growing.ts").write_bytes(whole[: len(whole) // 2])

    class Recorder(Progress):
        def update(self, *_):
            with path.open("ab") as file:
                file.write(whole[path.stat().st_size :][:188])

    assert "still being written" in run(log, settings, path, progress=Recorder())[0][0]
    path.write_bytes(whole)
    assert_walks(run(log, settings, path)[1])


def test_a_folder_of_pictures_is_a_video(clean, log, settings, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    ffmpeg(clean, "-q:v 2", folder / "frame%d.jpg")
    assert "pictures_per_second" in run(log, settings, folder)[0][0]
    assert_walks(run(log, settings.model_copy(update={"pictures_per_second": scenes.FPS}), folder)[1])


def test_a_poster_is_published_once_and_a_walker_past_it_is_not_missed(log, settings, tmp_path):
    video = scenes.write_video(tmp_path / "poster.avi", [(1, 40, 3, 0)], seconds=100, poster=True)
    found = sorted((round(cluster.start), cluster.may_be_thing) for cluster in run(log, settings, video)[1])
    assert found == [(0, True), (40, False)]


def test_someone_who_walks_in_and_sits_still_stays_present_for_one_crop(log, settings, tmp_path):
    video = scenes.write_video(tmp_path / "sitting.avi", [(1, 6, 3, 0)], seconds=130, stay=True)
    walking, sitting = sorted(run(log, settings, video)[1], key=lambda each: each.start)
    assert (walking.may_be_thing, sitting.may_be_thing, len(sitting.crops)) == (False, False, 1)
    assert (sitting.start - walking.end < 0.5, round(sitting.end)) == (True, 130)


@pytest.mark.parametrize(
    ("stored", "matrix"),
    [
        ("hflip", (-1, 0, 0, 1)),
        ("vflip", (1, 0, 0, -1)),
        ("transpose=0", (0, 1, 1, 0)),
        ("transpose=3", (0, -1, -1, 0)),
    ],
)
def test_a_mirror_in_the_metadata_is_applied(clean, log, settings, tmp_path, stored, matrix):
    data = bytearray((path := ffmpeg(clean, f"{X264} -vf {stored}", tmp_path / "mirrored.mp4")).read_bytes())
    for place, value in zip((0, 4, 12, 16), matrix):
        struct.pack_into(">i", data, data.index(b"tkhd") + 44 + place, value << 16)
    path.write_bytes(data)
    assert_walks(clusters := run(log, settings, path)[1])
    assert all(cluster.crops[0].box[0] < cluster.crops[-1].box[0] for cluster in clusters)


def test_a_camera_can_be_told_its_turn(clean, log, settings, tmp_path):
    sideways = ffmpeg(clean, f"{X264} -vf transpose=1", tmp_path / "sideways.mp4")
    assert_walks(run(log, settings.model_copy(update={"rotate": 270}), sideways)[1])


@pytest.mark.parametrize(
    ("name", "options"), [("v.mjpeg", "-q:v 2"), ("v.265", FORMS["h265.mkv"] + ":vui-timing-info=0")]
)
def test_a_file_with_no_timing_asks_for_its_rate(clean, log, settings, tmp_path, name, options):
    failures, clusters = run(log, settings, untimed := ffmpeg(clean, options, tmp_path / name))
    assert ("frame_rate" in failures[0], clusters) == (True, [])
    assert_walks(run(log, settings.model_copy(update={"frame_rate": scenes.FPS}), untimed)[1])


def test_cover_art_is_passed_over_and_a_second_view_is_named(clean, log, settings, tmp_path):
    cover, other = (
        ffmpeg(clean, "-frames:v 1", tmp_path / "cover.jpg"),
        scenes.write_video(tmp_path / "b.avi", WALKS[:2]),
    )
    both = ffmpeg(cover, f"-i {clean} -i {other} -map 0 -map 1 -map 2 -c copy", tmp_path / "both.mkv")
    assert "video_stream=3" in ingest(parse_sources([str(both)]), log, settings, start=0).warnings[0]
    assert_walks(log.table(Topic.CLUSTERS, Cluster).values())
    clusters = run(log, settings.model_copy(update={"video_stream": 3}), f"back={both}")[1]
    assert_walks([each for each in clusters if each.camera == "back"], WALKS[:2])


def test_motion_in_which_nobody_is_found_is_said(clean, log, settings):
    report = ingest(parse_sources([str(clean)]), log, settings.model_copy(update={"min_person_pixels": 200}))
    assert "nobody has been found" in report.warnings[0]


def test_a_shadow_is_featureless_and_people_in_the_dark_are_not():
    wall = np.full((128, 64, 3), 230, np.uint8)
    wall[15:, 18:46] = 170
    assert is_featureless(cv2.GaussianBlur(wall, (0, 0), 4))
    assert not any(is_featureless(scenes.figure(person) // 8) for person in range(50))


def test_a_thing_stays_one_when_someone_passes_in_front_of_it():
    frame, box = scenes.frame_of(1), np.array([100.0, 100, 164, 228])
    passed, fidgeting = MotionEvidence(StaticPatch.at(box, frame)), MotionEvidence(StaticPatch.at(box, frame))
    for look in range(40):
        passed.observe(box, scenes.frame_of(2) if look in (1, 2) else frame, is_clear=True)
        fidgeting.observe(box, np.roll(frame, 12 * (look // 4 % 2), 1), is_clear=True)
    assert (passed.has_moved, fidgeting.has_moved) == (False, True)


def test_a_cluster_has_its_path_and_frame_size(log, settings, tmp_path):
    (cluster,) = run(log, settings, scenes.write_video(tmp_path / "walk.avi", [(1, 1, 3, 0)]))[1]
    seconds, x, y, height = np.frombuffer(cluster.path, "<f4").reshape(-1, 4).T
    assert (cluster.frame_size, len(seconds) >= 8) == ((320, 360), True)
    np.testing.assert_allclose(
        [x - 80 * (seconds + cluster.start - 1), y, height], [[30], [108], [96]] * np.ones(len(x)), atol=8
    )


def test_a_still_scene_is_not_detected_again(log, settings, tmp_path, monkeypatch):
    looks, detect = [], scenes.detector()
    monkeypatch.setattr(scenes, "detector", lambda: lambda frame: looks.append(1) or detect(frame))
    (cluster,) = run(log, settings, scenes.write_video(tmp_path / "still.avi", [], seconds=14, poster=True))[1]
    assert (len(looks), round(cluster.end)) == (1, 14)


def test_a_camera_can_ignore_a_region_or_small_people(clean, log, settings):
    cameras = (Camera(name="a", ignore=[(0, 0.33, 1, 1)]), Camera(name="b", min_person_pixels=120))
    settings = settings.model_copy(update={"cameras": cameras})
    assert run(log, settings, f"b={clean}")[1] == []
    assert_walks(run(log, settings, f"a={clean}")[1], WALKS[::3])


def test_a_frame_past_the_size_limit_is_called_that(clean, log, settings, tmp_path):
    huge = ffmpeg(clean, "-frames:v 1 -vf scale=8400:4400 -c:v mjpeg", tmp_path / "huge.avi")
    assert "8400x4400, and the limit is 8192x4320" in run(log, settings, huge)[0][0]
