"""The commands, run as users run them."""

import subprocess
import sys

import cv2
import httpx
import numpy as np
import pytest
import scenes
from passerby.core.log import Topic, open_log
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from running import answer, background, command, eventually, free_port, listening, passerby

DRAWN = ("--detector", scenes.DETECTOR)
START = ("--start", "2026-06-01T09:00:00Z")
PERSON_4_SEEN_AT = "2026-06-01T09:00:04.500Z"


@pytest.fixture(scope="module")
def done(tmp_path_factory, clip):
    """A site after `run --once`."""
    folder = tmp_path_factory.mktemp("site")
    cv2.imwrite(folder / "query.jpg", scenes.figure(4, 999))
    passerby("run", clip, "--once", "--data", folder / "data", *DRAWN, *START)
    return folder


def clusters_in(**settings):
    with open_log(Settings(**settings)) as log:
        return log.table(Topic.CLUSTERS, Cluster)


def test_video_in_and_a_person_found_again(done):
    status = answer("status", "--data", done / "data")
    assert (status["clusters"], status["indexed"], status["cameras"]) == (24, 24, {"hall": 24})
    best = answer("search", done / "query.jpg", "--data", done / "data")[0]
    assert (best["camera"], best["start"], best["model"]) == ("hall", PERSON_4_SEEN_AT, status["model"])
    assert answer("models", "--data", done / "data")["versions"][-1]["name"] == status["model"]
    assert answer("audit", "--data", done / "data")[-1]["clusters"][0] == best["cluster"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [done / "data", *(done / "data").rglob("*")])


def test_embed_and_eval_use_the_served_model_or_the_base(done):
    for number in range(12):
        cv2.imwrite(done / f"{number}.png", scenes.figure(number // 2, number))
    (manifest := done / "list.csv").write_text("path,person\n" + "".join(f"{n}.png,{n // 2}\n" for n in range(12)))
    passerby("embed", manifest, "--out", done / "served.npy", "--data", done / "data")
    passerby("embed", manifest, "--out", done / "base.npy", "--base")
    served, base = np.load(done / "served.npy"), np.load(done / "base.npy")
    assert (served.shape, np.allclose(served, base)) == ((12, 256), False)
    scores = answer("eval", manifest, "--data", done / "data", "--out", done / "report")
    assert (scores["queries"], scores["mAP"]) == (12, 100)
    assert cv2.imread(done / "report/curves.png") is not None


def test_track_writes_whole_tracks_on_every_frame(tmp_path):
    video = scenes.write_video(tmp_path / "v.avi", [(1, 0, 20, 0), (2, 3, 0.7, 2)])
    passerby("track", video, "--out", tmp_path / "tracks.txt", *DRAWN)
    rows = np.loadtxt(tmp_path / "tracks.txt", delimiter=",")
    assert [rows[rows[:, 1] == track, 0].tolist() for track in (1, 2)] == [list(range(1, 200)), list(range(31, 38))]


def test_ingest_killed_and_run_again_gives_the_clusters_of_an_unbroken_run(tmp_path, log, settings):
    video = scenes.write_video(tmp_path / "long.avi", scenes.crowd(150))
    with background(command("ingest", video, "--data", settings.data, *DRAWN)) as process:
        eventually(lambda: log.count_by_camera(Topic.CLUSTERS))
        process.kill()
    assert len(clusters_in(data=settings.data)) < 150
    for data in (settings.data, tmp_path / "unbroken"):
        passerby("ingest", video, "--data", data, *DRAWN)
    assert clusters_in(data=settings.data) == clusters_in(data=tmp_path / "unbroken")


def test_three_processes_over_kafka(kafka, done, clip, tmp_path):
    site = ("--kafka", kafka["kafka"], "--set", f"topic_prefix={kafka['topic_prefix']}", "--data", tmp_path)
    port, token = free_port(), passerby("tokens", "create", "test", *site).stdout.strip()
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}/v1", headers={"Authorization": f"Bearer {token}"}, timeout=60
    )

    def search():
        return client.post("/search", files={"image": (done / "query.jpg").read_bytes()}).json()

    for _ in range(2):
        passerby("ingest", clip, *site, *DRAWN, *START)
        assert answer("status", *site)["clusters"] == 24
    assert clusters_in(**kafka) == clusters_in(data=done / "data")
    with background(command("serve", "--port", port, *site)) as server:
        eventually(lambda: listening(port) and client.get("/status").json()["caught_up"])
        assert search()["model"] == "base"
        with background(command("train", *site)) as trainer:
            eventually(lambda: search()["model"] != "base")
        assert search()["matches"][0]["start"] == PERSON_4_SEEN_AT
    status = answer("status", *site)
    assert (server.returncode, trainer.returncode, status["clusters"], status["indexed"]) == (0, 0, 24, 24)


def test_run_keeps_serving_and_learning_until_it_is_stopped(clip, tmp_path):
    port = free_port()
    with background(
        command("run", clip, "--port", port, "--data", tmp_path, *DRAWN), stdout=subprocess.PIPE
    ) as process:
        eventually(
            lambda: listening(port) and answer("status", "--data", tmp_path)["indexed_with"] not in (None, "base")
        )
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics").text
    assert process.returncode == 0
    for line in (
        'passerby_clusters_published_total{camera="hall"} 24',
        'passerby_gate_results_total{result="passed"}',
    ):
        assert line in metrics


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("ingest", "gone.mp4", *DRAWN), "gone.mp4 does not exist"),
        (("run", "query.jpg", "--once", *DRAWN), "holds no video"),
        (("ingest", "gone.mp4", "--detector", "gone.onnx"), "Cannot read the weights gone.onnx"),
        (("search", "data/log.sqlite"), "is not a picture"),
        (("search", "gone.jpg"), "Cannot read gone.jpg"),
        (("search", "query.jpg", "--data", "typo"), "typo holds no passerby data"),
        (("train", "--once", "--backbone", "gone.onnx"), "Cannot read the weights gone.onnx"),
        (("status", "--set", "prot=1"), "Did you mean 'port'"),
        (("import", "query.jpg"), "not UTF-8"),
        (("track", "--detections", "query.jpg", "--out", "tracks.txt"), "--fps"),
        (("models", "reset"), "--yes"),
    ],
)
def test_bad_input_gets_a_short_message_and_damages_nothing(done, arguments, cause):
    data = () if "--data" in arguments else ("--data", "data")
    before = clusters_in(data=done / "data")
    failed = passerby(*arguments, *data, code=1, cwd=done)
    assert cause in failed.stderr
    assert (len(failed.stderr.splitlines()) <= 2, failed.stdout) == (True, "")
    assert clusters_in(data=done / "data") == before


@pytest.mark.parametrize("arguments", [["--help"], ["status", "--data", "data"]])
def test_quick_commands_load_nothing_heavy(done, arguments):
    traced = [sys.executable, "-X", "importtime", *command(*arguments)[1:]]
    lines = subprocess.run(traced, cwd=done, capture_output=True, text=True, check=True).stderr.splitlines()
    loaded = {line.split("|")[-1].strip() for line in lines}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "cv2", "av", "onnxruntime", "faiss", "kafka", "fastapi"}
