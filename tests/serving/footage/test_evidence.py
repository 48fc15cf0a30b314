import csv
import io
import subprocess
import zipfile
from http.server import BaseHTTPRequestHandler

import cv2
import numpy as np
import scenes
from passerby.core.gallery.clusters import Gallery
from passerby.core.images import cut_out, decode_image
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.privacy.audit import Requester
from passerby.core.settings import Camera
from passerby.serving.client import Client
from passerby.serving.footage.archive import Archive
from passerby.serving.search.results import ClusterView
from passerby.trainer.online.loop import train
from recorders import file_away, run
from running import eventually
from servers import http_server

HOSTILE = "=<b>door"


def test_a_package_holds_the_report_clips_table_and_their_sums(server, segments, log, settings, tmp_path):
    files = file_away(segments, tmp_path / "rec", camera=HOSTILE)
    ids = [each.id for each in run(log, settings, tmp_path / "rec")[1] if each.recording]
    for path in files[3:]:
        path.unlink()
    with Client(server.url, server.token) as client:
        eventually(lambda: client.status()["indexed"] == 10)
        client.answer(ids[0], ids[1], True, "<i>same coat")
        client.answer(ids[3], server.clusters[0].id, True, "about someone who is not in it")
        data = client.export(ids, "evidence", "case 7", confirmed=[ids[2]], timezone="Europe/Paris")
    zipfile.ZipFile(io.BytesIO(data)).extractall(out := tmp_path / "out")
    checked = subprocess.check_output(["sha256sum", "-c", "SHA256SUMS"], cwd=out, text=True).splitlines()
    assert len(checked) == len([each for each in out.rglob("*") if each.is_file()]) - 1
    rows = list(csv.DictReader((out / "sightings.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["status"], row["confirmed_why"], bool(row["clip"])) for row in rows] == [
        ("confirmed", "<i>same coat", True),
        ("confirmed", "<i>same coat", True),
        ("confirmed", "case 7", True),
        ("unconfirmed", "", False),
    ]
    assert (rows[0]["camera"], rows[0]["local_start"][11:16]) == (f"'{HOSTILE}", "12:59")
    report = (out / "report.html").read_text()
    assert all(
        words in report
        for words in ("CEST (UTC+02:00)", "tester", "is a guess", "seen beside", "no longer there", "base")
    )
    assert not any(markup in report for markup in ("<b>", "<i>"))


def test_a_scene_shows_its_person_and_blurs_everyone_else(log, settings, tmp_path, monkeypatch):
    detect = scenes.detector()  # it misses whoever is in the lowest lane
    monkeypatch.setattr(scenes, "detector", lambda: lambda frame: [each for each in detect(frame) if each[1] < 200])
    video = scenes.write_video(tmp_path / "three.avi", [(person, 5, 3, person) for person in range(3)])
    for lane, cluster in enumerate(sorted(run(log, settings, video)[1], key=lambda each: each.scene.box[1])):
        scene, box = decode_image(cluster.scene.jpeg, ""), np.add(cluster.scene.box, [4, 4, -4, -4])
        boxes = [box + np.array([0, 116, 0, 116]) * (other - lane) for other in range(3)]
        edges = [np.abs(cv2.Sobel(cut_out(scene, each), cv2.CV_32F, 0, 1)).max() > 100 for each in boxes]
        assert edges == [other == lane for other in range(3)]
    assert lane == 1


def test_an_erased_persons_scenes_and_paths_are_in_no_file(server, log, settings, tmp_path):
    video = scenes.write_video(tmp_path / "a-telling-name.avi", scenes.crowd(3))
    clusters = [each for each in run(log, settings, video)[1] if each.recording]
    train(log, settings, once=True)
    eventually(lambda: server.client.get(f"/v1/clusters/{clusters[0].id}/clip").is_success)

    def is_stored(data):
        return any(data in each.read_bytes() for each in settings.data.rglob("*") if each.is_file())

    def pieces(cluster):
        return [cluster.scene.jpeg[start : start + 64] for start in range(700, len(cluster.scene.jpeg) - 64, 400)]

    others = b"".join(each.scene.jpeg for each in clusters[1:])
    own = [each for each in pieces(clusters[0]) if each not in others]
    assert any(map(is_stored, own))
    server.client.post("/v1/erasures", json={"clusters": [clusters[0].id]})
    assert not any(map(is_stored, own))
    server.client.post("/v1/erasures", json={"clusters": [each.id for each in clusters]})
    assert not is_stored(str(video).encode())


def test_an_export_tries_a_refused_password_once(log, settings):
    attempts = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            attempts.extend([self.path] * ("Authorization" in self.headers))
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="recorder"')
            self.end_headers()

    publish_clusters(log, scenes.site(6, cameras=1))
    with http_server(Refusing) as port, Gallery(settings.data) as gallery:
        gallery.store_next_clusters(log)
        camera = Camera(name="cam0", playback_url=f"http://me:secret@127.0.0.1:{port}/get?start={{start}}")
        archive = Archive(log, gallery, settings.model_copy(update={"cameras": (camera,)}))
        views = [ClusterView.of(each, None) for each in gallery.newest()]
        data = b"".join(archive.evidence(views, (), Requester("test"), "base"))
    report = zipfile.ZipFile(io.BytesIO(data)).read("report.html").decode()
    assert (len(attempts), report.count("refused the user name"), "secret" in report) == (1, 6, False)
