import io
import shutil
import subprocess
import time
from dataclasses import replace
from datetime import datetime

import av
import httpx
import numpy as np
import pytest
import scenes
from passerby.core.errors import NoFootage
from passerby.core.images import cut_out, decode_image
from passerby.core.log import Topic
from passerby.core.log.camera_names import CameraNames
from passerby.core.records import AuditEntry, RecordedFile, Recording
from passerby.core.settings import Camera
from passerby.core.video.clips import write_clip
from passerby.serving.footage.locating import plan_clip
from passerby.serving.http.routes import footage as footage_routes
from passerby.serving.http.tokens import Tokens
from recorders import WALKS, cut, file_away, run
from running import background, eventually, free_port, listening
from servers import MEDIAMTX, PASSWORD, require


def assert_shows(data, start, cluster):
    """Each crop is in its box, in the very frame of its time."""
    with av.open(io.BytesIO(data)) as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = {round(each.time * scenes.FPS): each.to_ndarray(format="bgr24") for each in video.decode(video=0)}
    assert list(frames) == list(range(len(frames)))
    for crop in cluster.crops:
        number, stored = round((crop.time - start) * scenes.FPS), decode_image(crop.jpeg, "").astype(int)
        errors = {each: np.abs(cut_out(frame, np.array(crop.box)) - stored).mean() for each, frame in frames.items()}
        assert min(errors, key=errors.get) == number


def cut_clip(cluster, settings, path, **options):
    write_clip(plan := plan_clip(cluster, settings, CameraNames()), path, 2, **options)
    return path.read_bytes(), plan.start


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("mp4", "libx264"),
        ("ts", "libx264"),
        ("mkv", "libx264"),
        ("264", "libx264"),
        ("avi", "mpeg4"),
        ("mp4", "libx265"),
    ],
)
def test_a_clip_runs_across_segments(log, settings, tmp_path, suffix, codec):
    file_away(cut(tmp_path / "cut", suffix, codec), tmp_path / "rec")
    clusters = run(log, settings, tmp_path / "rec")[1]
    assert len(clusters) == len(WALKS)
    for cluster in clusters:
        assert_shows(*cut_clip(cluster, settings, tmp_path / "clip.mp4"), cluster)
        assert_shows(*cut_clip(cluster, settings, tmp_path / "clip.mp4", on_streaming=lambda: None), cluster)


@pytest.mark.parametrize(("name", "turn"), [("v.mp4", None), ("v.ts", None), ("v.mkv", 270)])
def test_a_clip_is_cut_from_the_middle_of_a_long_file(clip, log, settings, tmp_path, name, turn):
    require("ffmpeg")
    options = ["-g", "70", "-sc_threshold", "0", "-crf", "16", "-vf", "transpose=1" if turn else "null"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", clip, *options, tmp_path / name], check=True)
    for cluster in run(log, settings.model_copy(update={"rotate": turn}), tmp_path / name)[1][::3]:
        assert_shows(*cut_clip(cluster, settings, tmp_path / "clip.mp4"), cluster)


def test_a_recording_that_has_gone_or_changed_is_said(segments, log, settings, tmp_path):
    files = file_away(segments, tmp_path / "rec")
    first = run(log, settings, tmp_path / "rec")[1][0]
    files[0].unlink()
    assert not plan_clip(first, settings, CameraNames()).is_whole
    shutil.copy(segments[3], files[1])
    with pytest.raises(NoFootage, match="replaced"):
        plan_clip(first, settings, CameraNames())
    files[1].unlink()
    with pytest.raises(NoFootage, match="no longer there"):
        plan_clip(first, settings, CameraNames())


def test_a_node_opens_only_what_its_config_or_its_own_ingest_named(segments, log, settings, tmp_path):
    file_away(segments, tmp_path / "rec")
    cluster = run(log, settings, tmp_path / "rec")[1][0]
    file, private = cluster.recording.files[0], shutil.copy(segments[0], tmp_path / "private.mp4")
    for source, name in (
        (tmp_path, "private.mp4"),
        (private, ""),
        (tmp_path / "rec", "../private.mp4"),
        (tmp_path / "rec", private),
    ):
        forged = Recording(str(source), (RecordedFile(str(name), file.start, file.fingerprint, file.origin),))
        with pytest.raises(NoFootage, match=r"not been given|outside"):
            plan_clip(replace(cluster, recording=forged), settings, CameraNames())
    elsewhere = settings.model_copy(update={"data": tmp_path / "node"})
    with pytest.raises(NoFootage, match="not been given"):
        plan_clip(cluster, elsewhere, CameraNames())
    mounted = shutil.move(tmp_path / "rec", tmp_path / "mounted")
    elsewhere = elsewhere.model_copy(update={"cameras": (Camera(name="door", url=str(mounted)),)})
    assert_shows(*cut_clip(cluster, elsewhere, tmp_path / "clip.mp4"), cluster)


def test_a_live_cameras_clip_comes_from_its_recorder(settings, log, tmp_path):
    require("mediamtx", "ffmpeg")
    rtsp, playback, config = free_port(), free_port(), tmp_path / "mediamtx.yml"
    recording = f"playback: yes\nplaybackAddress: 127.0.0.1:{playback}\npathDefaults: {{record: yes}}\n"
    config.write_text(
        MEDIAMTX.format(port=rtsp, password=PASSWORD).replace("{action: read}", "{action: playback}") + recording
    )
    loop = scenes.write_video(tmp_path / "loop.mp4", [(1, 0, 8, 0)], codec="libx264")
    template = f"http://cam@127.0.0.1:{playback}/get?path=door&start={{start}}&duration={{duration}}"
    (tmp_path / "secret").write_text(PASSWORD)
    camera = Camera(name="cam0", playback_url=template, password_file=tmp_path / "secret")
    with background(["mediamtx", config], stdout=subprocess.DEVNULL, cwd=tmp_path):
        eventually(lambda: listening(rtsp))
        feed = [
            "-re",
            "-i",
            loop,
            "-c",
            "copy",
            "-f",
            "rtsp",
            "-rtsp_transport",
            "tcp",
            f"rtsp://cam:{PASSWORD}@127.0.0.1:{rtsp}/door",
        ]
        subprocess.run(["ffmpeg", "-nostdin", "-v", "error", *feed], check=True)
        listed = httpx.get(f"http://127.0.0.1:{playback}/list?path=door", auth=("cam", PASSWORD)).json()
        began = datetime.fromisoformat(listed[0]["start"]).timestamp()
        seen = replace(scenes.cluster(1, 0), start=began + 4, end=began + 5)
        data, start = cut_clip(seen, settings.model_copy(update={"cameras": (camera,)}), tmp_path / "clip.mp4")
    with av.open(io.BytesIO(data)) as video:
        frame = next(each for each in video.decode(video=0) if each.time >= seen.start - start)
    ((left, *_),) = scenes.detector()(frame.to_ndarray(format="bgr24"))
    assert abs(left - (10 + 250 * 4 / 8)) < 250 / 8 / 2


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_the_api_gives_ranges_and_links_and_audits_them(server, log, settings, tmp_path, codec, monkeypatch):
    monkeypatch.setattr(footage_routes, "PATIENCE_SECONDS", 0.001)
    file_away(cut(tmp_path / "cut", codec=codec), tmp_path / "rec")
    cluster = next(each for each in run(log, settings, tmp_path / "rec")[1] if each.recording)
    path = f"/v1/clusters/{cluster.id}"
    (view,) = eventually(lambda: server.client.get(path).json().get("clusters"))
    assert (view["scene"], view["file"].endswith("door/59.50.mp4"), round(view["offset_seconds"])) == (True, True, 1)
    whole = server.client.get(f"{path}/clip")
    assert_shows(whole.content, datetime.fromisoformat(whole.headers["Clip-Start"]).timestamp(), cluster)
    link = f"{server.url}/{server.client.get(f'{path}/footage', params={'reason': 'a b'}).json()['clip']['url']}"
    part = httpx.get(link, headers={"Range": "bytes=100-199"})
    assert (part.status_code, part.content) == (206, whole.content[100:200])
    for changed in (
        link.replace("/clip?", "/scene?"),
        link.replace("a+b", "c"),
        link[:-1],
        link.replace(cluster.id, "x"),
    ):
        assert httpx.get(changed).status_code == 401
    audited = [(each.who, each.reason) for each in log.table(Topic.AUDIT, AuditEntry).values() if each.action == "clip"]
    assert audited == [("tester", ""), ("tester", "a b")]
    with monkeypatch.context() as later:
        later.setattr(
            "passerby.serving.http.tokens.time",
            type("Clock", (), {"time": lambda: time.time() + 1000, "monotonic": time.monotonic}),
        )
        assert httpx.get(link).status_code == 401
    server.client.post("/v1/erasures", json={"clusters": [cluster.id]})
    assert httpx.get(link).status_code == 404
    Tokens(log).revoke("tester")
    eventually(lambda: httpx.get(link).status_code == 401)


def test_a_cluster_without_footage_says_why(server, log):
    path = f"/v1/clusters/{server.clusters[0].id}"
    assert "playback_url" in server.client.get(f"{path}/footage").json()["problem"]
    assert [server.client.get(f"{path}/{part}").status_code for part in ("clip", "scene")] == [404, 404]
