import shutil
from dataclasses import replace

import cv2
import httpx
import pytest
import scenes
from passerby.core.clusters import publish_clusters
from passerby.core.images import encode_jpeg
from passerby.core.log import Topic
from passerby.core.records import Search
from passerby.serving.access import Tokens
from playwright.sync_api import expect, sync_playwright
from running import background, eventually, free_port, listening, missing

QUERY = encode_jpeg(scenes.photo(3, 600))


def test_a_search_finds_the_person_serves_their_crops_and_is_logged(server, log):
    answer = server.client.post("/v1/search", files={"image": QUERY}, data={"limit": 2}).json()
    best = answer["matches"][0]
    assert (answer["model"], len(answer["matches"]), best["cluster"]) == ("base", 2, server.clusters[3].id)
    assert server.client.get(f"/v1/clusters/{best['cluster']}/crops/1").content == server.clusters[3].crops[1].jpeg
    assert server.client.get(f"/v1/clusters/{best['cluster']}/crops/-1").status_code == 404
    assert [(each.who, each.clusters[0]) for each in log.table(Topic.SEARCHES, Search).values()] == [
        ("tester", best["cluster"])
    ]


def test_every_api_route_needs_a_token_that_is_not_revoked(server, log, settings):
    paths = server.client.get("/v1/openapi.json").json()["paths"]
    routes = [(method, path.format(cluster="x", number=0)) for path in paths for method in paths[path]]
    open_routes = {path for method, path in routes if httpx.request(method, server.url + path).status_code != 401}
    assert (open_routes, len(routes)) == ({"/healthz", "/metrics"}, 5)
    assert not any(server.token.encode() in path.read_bytes() for path in settings.data.glob("log.sqlite*"))
    Tokens(log).revoke("tester")
    eventually(lambda: server.client.get("/v1/status").status_code == 401)


def test_bad_uploads_get_a_reason(server):
    for upload, status in ((b"", 400), (b"text", 400), (QUERY[:900], 400), (bytes(33_000_000), 413)):
        response = server.client.post("/v1/search", files={"image": upload})
        assert (response.status_code, response.json()["detail"].startswith("The upload")) == (status, True)
    assert server.client.post("/v1/search", files={"image": QUERY}, data={"limit": 0}).status_code == 422


def test_prometheus_scrapes_it(server, tmp_path):
    if not shutil.which("prometheus"):
        missing("prometheus is not on PATH")
    port, config = free_port(), tmp_path / "prometheus.yml"
    config.write_text(
        "scrape_configs:\n- job_name: passerby\n  scrape_interval: 1s\n"
        f"  static_configs: [targets: ['127.0.0.1:{server.port}']]"
    )
    flags = [f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}", f"--storage.tsdb.path={tmp_path}/db"]

    def scraped():
        response = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": "passerby_gallery_clusters"})
        return response.is_success and response.json()["data"]["result"]

    with background(["prometheus", "--log.level=error", *flags]):
        assert eventually(lambda: listening(port) and scraped())[0]["value"][1] == "6"


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("chromium is not on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()


def test_the_page_signs_in_and_shows_matches_as_pictures_with_names_as_text(server, log, page, tmp_path):
    name = "<b>east</b> & door"
    publish_clusters(log, [replace(scenes.cluster(77, 5000), camera=name)])
    eventually(lambda: server.client.get("/v1/status").json()["indexed"] == 7)
    cv2.imwrite(tmp_path / "query.png", scenes.photo(77, 5000))
    (tmp_path / "notes.png").write_text("not a picture")

    page.goto(server.url)
    page.get_by_label("Token").fill(server.token)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#summary")).to_contain_text("7 sightings")
    page.set_input_files("#picture", tmp_path / "query.png")
    expect(page.locator("#matches li")).to_have_count(7)
    expect(page.locator("#matches h2").first).to_have_text(name)
    expect(page.locator("#matches img").first).to_have_js_property("naturalHeight", 128)
    page.set_input_files("#picture", tmp_path / "notes.png")
    expect(page.get_by_role("status")).to_contain_text("not a picture")

    page.evaluate("sessionStorage.clear()")
    page.goto(f"{server.url}/?again#token={server.token}")
    expect(page.locator("#query")).to_be_visible()
    assert "token" not in page.url
