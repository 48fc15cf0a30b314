import os
import shutil
import subprocess
import threading
import uuid
from pathlib import Path
from types import SimpleNamespace

import httpx
import hypothesis
import pytest
import recorders
import scenes
from filelock import FileLock
from passerby.core.log import open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.registry import base_model
from passerby.core.settings import Settings
from passerby.serving.http.server import serve
from passerby.serving.http.tokens import Tokens
from running import eventually, free_port, listening, missing, passerby

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis.settings.load_profile("seeded")

# A developer's own site must never be touched by the tests.
for name in [name for name in os.environ if name.startswith("PASSERBY_") and name != "PASSERBY_MODELS"]:
    del os.environ[name]


@pytest.fixture
def settings(tmp_path, request):
    return Settings(data=tmp_path / "data", detector=scenes.DETECTOR, **getattr(request, "param", {}))


@pytest.fixture
def log(settings):
    with open_log(settings) as log:
        yield log


@pytest.fixture
def kafka():
    """Settings for topics of this test's own."""
    if not (address := os.environ.get("TEST_KAFKA")):
        missing("no Kafka broker: set TEST_KAFKA=HOST:PORT")
    return {"kafka": address, "topic_prefix": f"test-{uuid.uuid4().hex[:12]}"}


@pytest.fixture(scope="session")
def base():
    return base_model(Settings())


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return scenes.write_video(tmp_path_factory.mktemp("clip") / "hall.avi", scenes.crowd())


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 40 MB."""
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def server(log, settings):
    """A real server on loopback, with a gallery of one cluster for each of six people."""
    clusters = scenes.site(6, cameras=1)
    publish_clusters(log, clusters)
    stop, port, token = threading.Event(), free_port(), Tokens(log).create("tester", "admin")
    thread = threading.Thread(target=serve, args=(log, settings.model_copy(update={"port": port}), stop))
    thread.start()
    url = f"http://127.0.0.1:{port}"
    try:
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as client:
            eventually(lambda: listening(port) and client.get("/v1/status").json()["caught_up"])
            yield SimpleNamespace(url=url, port=port, token=token, client=client, clusters=clusters)
    finally:
        stop.set()
        thread.join()


@pytest.fixture(scope="session")
def segments(tmp_path_factory):
    return recorders.cut(tmp_path_factory.mktemp("segments"))


@pytest.fixture(scope="session")
def shared():
    """Labelled footage and its scorers, which may not be redistributed, in a folder beside the clone."""
    if not (folder := Path(__file__).resolve().parents[2] / "shared").is_dir():
        missing("no labelled footage: it is looked for in ../shared")
    return folder


@pytest.fixture
def terrace(shared, tmp_path_factory, tmp_path):
    """A copy of a site that has read and learnt the Terrace footage. All workers share the first one."""
    made = tmp_path_factory.getbasetemp()
    made = (made.parent if "PYTEST_XDIST_WORKER" in os.environ else made) / "terrace"
    footage, start, models = shared / "data/terrace", 1_780_304_400, shared / "models"
    with FileLock(made.with_suffix(".lock")):
        if not made.with_suffix(".done").exists():
            videos = sorted(footage.glob("*.mp4"))
            passerby("run", *videos, "--once", "--start", start, "--data", made, "--set", f"models={models}")
            made.with_suffix(".done").touch()
    return SimpleNamespace(
        data=shutil.copytree(made, tmp_path / "terrace"), footage=footage, start=start, models=models
    )


@pytest.fixture
def stand_in_siglip(monkeypatch):
    monkeypatch.setattr("passerby.serving.search.descriptions.Encoder", scenes.ColourEncoder)
