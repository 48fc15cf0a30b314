"""Real RTSP cameras."""

import json
import signal
import subprocess
import time
from contextlib import closing
from itertools import pairwise

import httpx
import numpy as np
import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic
from passerby.core.records import CameraHealth, Cluster
from passerby.core.settings import load_settings
from passerby.ingest.sources.arguments import parse_sources, site_sources
from passerby.ingest.sources.live import LiveVideo
from running import background, command, eventually, free_port, passerby
from servers import PASSWORD, Camera


@pytest.fixture
def loop(tmp_path):
    return scenes.write_video(tmp_path / "loop.mp4", scenes.crowd(3), codec="libx264")


def test_a_fleet_rides_out_one_cameras_faults_and_shows_no_password(loop, log, settings, tmp_path):
    port, began = free_port(), time.time()
    with closing(Camera(tmp_path)) as shaky, closing(Camera(tmp_path)) as steady:
        subprocess.run(
            ["ffmpeg", "-v", "error", "-i", loop, "-vf", "scale=640:720", "-g", "10", large := tmp_path / "large.mp4"],
            check=True,
        )
        (tmp_path / "secret").write_text(PASSWORD + "\n")
        bare = shaky.url.replace(f":{PASSWORD}", "")
        (config := tmp_path / "site.toml").write_text(f"""
            log_format = "json"
            detector = "{scenes.DETECTOR}"
            cameras = [
                {{name = "shaky", url = "{bare}", password_file = "{tmp_path}/secret"}},
                {{name = "steady", url = "{steady.url}"}},
                {{name = "locked", url = "{steady.url.replace(PASSWORD, PASSWORD + "2")}"}},
            ]""")
        site = ("--config", config, "--data", settings.data)

        def clusters(camera, since=0):
            return [
                each
                for each in log.table(Topic.CLUSTERS, Cluster).values()
                if each.camera == camera and each.start > since
            ]

        steady.switch_on(loop)
        with (
            (tmp_path / "said").open("w") as said,
            background(command("ingest", *site, "--metrics-port", port), stderr=said) as process,
        ):
            shaky.switch_on(loop)
            eventually(lambda: clusters("shaky"))
            shaky.feed.send_signal(signal.SIGSTOP)
            eventually(lambda: "stopped sending" in (tmp_path / "said").read_text())
            shaky.close()
            shaky.switch_on(large)
            restarted = time.time()
            _, top, _, bottom = eventually(lambda: clusters("shaky", restarted))[0].crops[0].box
            assert bottom - top > 180
            metrics = httpx.get(f"http://127.0.0.1:{port}/metrics").text
            doctor = passerby("doctor", *site, "--json", code=1).stdout
    output, health = (tmp_path / "said").read_text(), log.table(Topic.CAMERAS, CameraHealth)
    assert process.returncode == 0
    assert any("refused the user name or password" in json.loads(line)["message"] for line in output.splitlines())
    assert [(each["part"], "password" in each["found"]) for each in json.loads(doctor) if not each["ok"]] == [
        ("camera locked", True)
    ]
    assert ("password" in health["locked"].problem, health["steady"].problem) == (True, "")
    assert PASSWORD not in output + metrics + doctor + repr([entry for topic in Topic for entry in log.scan(topic)])
    walks = sorted(each.start for each in clusters("steady"))
    assert began < walks[0] < restarted < walks[-1]
    assert (
        max(later - earlier for earlier, later in pairwise(walks)) < 6
    )  # by the video's times: no loop of 4 s is missed


def test_a_reader_that_falls_behind_skips_to_the_present(loop, tmp_path):
    with closing(Camera(tmp_path)) as camera:
        camera.switch_on(loop)

        def opened():
            try:
                return LiveVideo(parse_sources([camera.url])[0])
            except PasserbyError:
                return None

        with eventually(opened) as video:
            frames = video.frames()
            first = next(frames)
            time.sleep(6)
            assert [next(frames) for _ in range(8)][-1].seconds - first.seconds > 3.5


def test_frames_that_arrive_in_bursts_keep_their_spacing_and_a_jump_of_the_cameras_clock_is_not_followed(
    loop, monkeypatch
):
    monkeypatch.setattr(LiveVideo, "is_live", True)
    with LiveVideo(parse_sources([str(loop)])[0]) as video:
        placed = []
        for number in range(1200):
            video._arrived = 1000 + 4 * (number // 40)
            placed.append(video._aligned_to_clock(number / 10 + 600 * (number >= 800)))
    steps = np.diff(placed)
    assert (np.mean((steps > 0.08) & (steps < 0.11)) > 0.99, abs(placed[-1] - 116) < 4.5) == (True, True)


def test_a_password_is_quoted_into_its_url_and_never_into_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR", "s@cret/#")
    (config := tmp_path / "site.toml").write_text(
        '[[cameras]]\nname="a"\nurl="rtsp://me@127.0.0.1/x"\npassword_env="DOOR"'
    )
    assert site_sources(None, load_settings(config, {}))[0].location == "rtsp://me:s%40cret%2F%23@127.0.0.1/x"
    for fault in ('password="secret"', "ignore=[[1,1,0,0]]", 'password_env="secret"', "[[cameras]]\nname='a'"):
        config.write_text(f'[[cameras]]\nname="a"\nurl="rtsp://me:secret@127.0.0.1/x"\n{fault}')
        with pytest.raises(PasserbyError, match="camera") as caught:
            site_sources(None, load_settings(config, {}))
        assert "secret" not in str(caught.value)
