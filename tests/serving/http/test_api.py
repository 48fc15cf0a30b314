import csv
import io
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import cv2
import httpx
import numpy as np
import pillow_heif
import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.images import decode_image, encode_jpeg
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.manifests import write_table
from passerby.core.records import AuditEntry, CameraHealth
from passerby.serving.client import ApiError, Client
from passerby.serving.http import middleware as middleware
from passerby.serving.http.tokens import Tokens
from passerby.serving.search.node import Node
from passerby.trainer.refine.job import refine
from PIL import Image
from running import eventually

QUERY = encode_jpeg(scenes.photo(3, 600))


def test_a_search_finds_the_person_serves_their_crops_and_is_logged(server, log):
    answer = server.client.post("/v1/search", files={"image": QUERY}, data={"limit": 2, "reason": "why"}).json()
    best = answer["matches"][0]
    assert (answer["model"], len(answer["matches"]), best["cluster"]) == ("base", 2, server.clusters[3].id)
    assert server.client.get(f"/v1/clusters/{best['cluster']}/crops/1").content == server.clusters[3].crops[1].jpeg
    assert server.client.get(f"/v1/clusters/{best['cluster']}/crops/-1").status_code == 404
    logged, _ = log.table(Topic.AUDIT, AuditEntry).values()
    assert (logged.who, logged.reason, logged.clusters[0]) == ("tester", "why", best["cluster"])


def test_the_client_searches_every_way_with_filters_pages_and_identities(server, log, settings):
    first = server.clusters[3]
    publish_clusters(log, [again := scenes.cluster(3, 9000)])
    identity = refine(log, settings).identities[first.id]
    with Client(server.url, server.token) as client:
        eventually(lambda: client.status()["indexed"] == 7 and client.recent(limit=1)[0]["identity"])

        def found(*images, **fields):
            return [match["cluster"] for match in client.search(*images, **fields)["matches"]]

        assert client.search(QUERY)["people"][0] == {
            "identity": identity,
            "likely": True,
            "clusters": [first.id, again.id],
        }
        strangers = [client.search(encode_jpeg(scenes.photo(person, 1)))["matches"][0] for person in range(50, 80)]
        assert sum(match["likely"] for match in strangers) < 8
        assert found(QUERY, limit=3) + found(QUERY, offset=3) == found(QUERY, QUERY)
        assert found(cluster=again.id)[:2] == [again.id, first.id]
        assert set(found(identity=identity, limit=2)) == {again.id, first.id}
        assert found(QUERY, since=datetime.fromtimestamp(scenes.START + 8000, UTC), cameras=["cam0"]) == [again.id]
        assert [each["cluster"] for each in client.timeline(identity)] == [first.id, again.id]
        with pytest.raises(ApiError, match="whole frame") as refused:
            found(frame := encode_jpeg(scenes.frame_of(1, 3)))
        assert refused.value.people == client.people(frame)
        assert found(frame, box=refused.value.people[0]["box"])[0] == server.clusters[1].id
        assert len(found(frame, box="whole")) == 7
        with pytest.raises(ApiError, match="whole frame"):
            found(encode_jpeg(np.pad(scenes.frame_of(1, 3), ((500, 500), (0, 0), (0, 0)))))
        for box in ("1,2,3", "900,900,999,999", "nan,0,50,50"):
            with pytest.raises(ApiError, match="The box"):
                found(frame, box=box)


def test_every_route_needs_a_token_and_a_high_enough_role(server, log, settings):
    paths = server.client.get("/v1/openapi.json").json()["paths"]
    routes = [(method, path) for path in [*paths, "/v1/openapi.json"] for method in paths.get(path, ["get"])]

    def answered(status, token):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        asked = {path: httpx.request(method, server.url + path, headers=headers) for method, path in routes}
        return {path for path, response in asked.items() if response.status_code == status}

    viewer, operator = (Tokens(log).create(role, role) for role in ("viewer", "operator"))
    eventually(lambda: not answered(401, operator))
    assert {path for _, path in routes} - answered(401, None) == {"/healthz", "/readyz", "/metrics"}
    assert answered(403, viewer) == {"/v1/answers", "/v1/exports", "/v1/erasures"} | {
        f"/v1/cases/{{case}}/{part}" for part in ("decisions", "watch")
    }
    assert (answered(403, operator), answered(403, server.token)) == ({"/v1/erasures"}, set())
    assert not any(server.token.encode() in path.read_bytes() for path in settings.data.glob("log.sqlite*"))
    assert [path for path in (settings.data, *settings.data.rglob("*")) if path.stat().st_mode & 0o077] == []
    Tokens(log).revoke("tester")
    eventually(lambda: server.client.get("/v1/status").status_code == 401)


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def test_photos_as_people_have_them_match_like_the_clean_one(server):
    pillow_heif.register_heif_opener()
    pixels = decode_image(QUERY, "")
    clean, turned = Image.fromarray(pixels[:, :, ::-1]), Image.Exif()
    turned[0x0112] = 6
    grey, sideways = encode_jpeg(np.array(clean.convert("L").convert("RGB"))), clean.rotate(90, expand=True)
    for name, like, photo in [
        ("EXIF", QUERY, saved(sideways, "JPEG", exif=turned, quality=95)),
        ("greyscale", grey, saved(clean.convert("L"), "JPEG", quality=90)),
        ("alpha", QUERY, saved(clean.convert("RGBA"), "PNG")),
        ("CMYK", QUERY, saved(clean.convert("CMYK"), "JPEG", quality=95)),
        ("16-bit", QUERY, cv2.imencode(".png", pixels.astype(np.uint16) * 257)[1].tobytes()),
        ("WebP", QUERY, saved(clean, "WEBP", quality=95)),
        ("HEIC", QUERY, saved(clean, "HEIF", quality=95)),
        ("turned HEIC", QUERY, saved(sideways, "HEIF", exif=turned.tobytes(), quality=95)),
    ]:
        expected, got = (
            server.client.post("/v1/search", files={"image": each}).json()["matches"][0] for each in (like, photo)
        )
        assert (got["cluster"], got["score"]) == (expected["cluster"], pytest.approx(expected["score"], abs=0.02)), name


def test_bad_uploads_get_a_reason(server):
    pillow_heif.register_heif_opener()
    png, heic = (saved(Image.fromarray(scenes.photo(1, 1)), kind) for kind in ("PNG", "HEIF"))
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + png[24:29]
    vast = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    for upload in (b"", b"text", QUERY[:900], QUERY[:-800], png[:-800], heic[:-200], vast, bytes(33_000_000)):
        response = server.client.post("/v1/search", files={"image": upload})
        assert response.status_code == (413 if len(upload) > 10**6 else 400)
        assert response.json()["detail"].startswith("The upload")
    assert server.client.post("/v1/search", files={"image": QUERY}, data={"limit": 0}).status_code == 422


def test_past_its_limit_a_node_refuses_without_waiting(server, monkeypatch):
    entered, release, search = threading.Event(), threading.Event(), Node.search
    monkeypatch.setitem(middleware.MAX_AT_ONCE, "POST", 1)
    monkeypatch.setattr(
        Node, "search", lambda *given, **named: (entered.set(), release.wait(), search(*given, **named))[2]
    )
    with ThreadPoolExecutor() as threads:
        held = threads.submit(server.client.post, "/v1/search", files={"image": QUERY})
        entered.wait()
        statuses = (
            server.client.post("/v1/search", files={"image": QUERY}).status_code,
            server.client.get("/readyz").status_code,
        )
        release.set()
    assert (statuses, held.result().status_code) == ((429, 200), 200)


def test_schemathesis_finds_no_server_error(server, tmp_path):
    run = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/v1/openapi.json", "--seed", "1"]
    options = ["-H", f"Authorization: Bearer {server.token}", "--checks", "not_a_server_error", "--max-examples", "20"]
    done = subprocess.run(
        [*run, *options, "--phases", "coverage,fuzzing"], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout


def test_a_misspelt_parameter_is_refused_and_a_box_may_be_numbers(server):
    crop = server.clusters[0].crops[0].jpeg
    for response in (
        server.client.get("/v1/clusters", params={"camera": "cam0"}),
        server.client.get("/v1/status", params={"camera": "cam0"}),
        server.client.post("/v1/people", files={"image": crop}, data={"box": "whole"}),
        server.client.post("/v1/search", files={"image": crop}, params={"cameras": "cam0"}),
        server.client.post("/v1/search", files={"image": crop}, data={"snice": "2026-01-01T00:00:00Z"}),
    ):
        assert response.status_code == 422
    with Client(server.url, server.token) as client:
        assert client.search(crop, box=[0, 0, 64, 100]) == client.search(crop, box="0,0,64,100")
        assert client.search(crop, crop, box=[(0, 0, 64, 128), "whole"])["matches"]


def test_a_filter_on_a_camera_that_the_site_lacks_is_refused(server, log):
    def asked(*cameras):
        search = server.client.post("/v1/search", files={"image": QUERY}, data={"cameras": cameras})
        return search, server.client.get("/v1/clusters", params={"cameras": cameras})

    for cameras in (["cam0,porch"], ["cam0", "porch"]):
        for response in asked(*cameras):
            assert (response.status_code, repr(cameras[-1]) in response.json()["detail"]) == (404, True)
    log.put(Topic.CAMERAS, "porch", CameraHealth(time=1.0, last_frame=None, problem=""))
    assert [response.status_code for response in asked("cam0", "porch")] == [200, 200]


def test_a_node_is_not_ready_while_its_searches_fail(server, log, monkeypatch):
    def full(*_):
        raise PasserbyError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(log, "_publish", full)
        assert server.client.post("/v1/search", data={"cluster": server.clusters[0].id}).status_code == 503
        assert server.client.get("/readyz").status_code == 503
    eventually(lambda: server.client.get("/readyz").is_success)


@pytest.mark.parametrize("separator", ",;\t")
def test_no_separator_makes_a_formula_of_a_cell(separator):
    write_table(text := io.StringIO(), [("x", "a;=1+1", "b\t@A1", '=1;"=2', "east-door")])
    (cells,) = csv.reader(io.StringIO(text.getvalue()), delimiter=separator)
    assert not [cell for cell in cells if cell.lstrip(' "').startswith(("=", "+", "-", "@"))]
    assert "east-door" in cells[-1]


def test_a_large_query_picture_never_reaches_the_disk(server, monkeypatch):
    spilled = []
    monkeypatch.setattr("tempfile.SpooledTemporaryFile.rollover", lambda file: spilled.append(file))
    large = server.clusters[0].crops[0].jpeg + bytes(3_000_000)
    assert (server.client.post("/v1/search", files={"image": large}).status_code, spilled) == (200, [])
