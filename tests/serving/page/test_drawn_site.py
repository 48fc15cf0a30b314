"""The page on drawn people, which needs no footage."""

import csv
from dataclasses import replace

import cv2
import pytest
import recorders
import scenes
from browser import button, card, decide, follow, inspect, listed
from passerby.core.log.cluster_topic import publish_clusters
from playwright.sync_api import expect
from running import eventually

NAME, REASON = "=<b>east</b> & door", "<i>lost</i> child"


def test_names_and_reasons_stay_text_in_the_page_and_its_exports(server, log, page, tmp_path):
    publish_clusters(log, [wanted := replace(scenes.cluster(77, 5000), camera=NAME)])
    eventually(lambda: server.client.get("/v1/status").json()["indexed"] == 7)
    cv2.imwrite(tmp_path / "frame.png", scenes.frame_of(50, 77))
    (tmp_path / "notes.png").write_text("some notes")
    page.goto(f"{server.url}/#token={server.token}")
    expect(page.locator("footer")).to_have_text("7 sightings can be searched. Times are in Asia/Tokyo.")
    assert "token" not in page.url
    page.get_by_label("Reason").fill(REASON)
    page.set_input_files("#picture", tmp_path / "notes.png")
    expect(page.locator("section", has_text="From a picture")).to_contain_text("notes.png is not a picture")
    page.set_input_files("#picture", tmp_path / "frame.png")
    button(page, "Person 2").click()
    expect(page.locator("#review .place").first).to_have_text(NAME)
    decide(page, wanted.id, "Yes")
    button(page, "Export 1").click()
    files = {}
    for name in ("Table", "Contact sheet"):
        with page.expect_download() as download:
            button(page, name).click()
        files[name] = download.value.path().read_text("utf-8-sig")
    assert [row["camera"] for row in csv.DictReader(files["Table"].splitlines())] == [f"'{NAME}"]
    page.set_content(files["Contact sheet"])
    expect(page.locator("body")).to_contain_text(REASON)
    expect(page.locator("figcaption")).to_contain_text(NAME)


@pytest.mark.parametrize("settings", [{"describe": True}], indirect=True)
def test_a_case_begins_with_a_description_and_goes_on_from_the_sighting_picked(stand_in_siglip, server, page):
    eventually(lambda: server.client.get("/v1/status").json()["described"] == 6)
    page.goto(f"{server.url}/#token={server.token}")
    for text, answer in (("", "has no words"), ("red " * 200, "too long"), ("<b>person</b> 4", None)):
        page.get_by_label("What they wear").fill(text)
        page.keyboard.press("Enter")
        if answer:
            expect(page.locator("section", has_text="From a description")).to_contain_text(answer)
    expect(page.locator("#verdict")).to_contain_text("All 6 sightings were compared.")
    expect(page.locator("h1")).to_have_text("“<b>person</b> 4”")
    assert listed(page)[0] == server.clusters[4].id
    expect(page.get_by_role("heading", name="Likely")).to_have_count(0)
    inspect(page, "description")
    decide(page, server.clusters[4].id, "Yes")
    expect(page.locator("#verdict")).not_to_contain_text("were compared")


def test_a_new_sighting_in_an_open_case_shows_wherever_the_operator_is(server, log, page):
    publish_clusters(log, scenes.site(40, cameras=1, first=6))
    eventually(lambda: server.client.get("/v1/status").json()["calibrated"])
    case = server.client.post("/v1/cases", json={"cluster": server.clusters[2].id}).json()["case"]["id"]
    server.client.put(f"/v1/cases/{case}/watch", json={"hours": 1, "reason": "why"}).raise_for_status()
    page.goto(f"{server.url}/#token={server.token}")
    publish_clusters(log, [again := replace(server.clusters[2], id="again", track="again", start=2e9, end=2e9)])
    follow(page, "1 new sighting in an open case")
    expect(page.get_by_role("heading", name="New since you began looking")).to_be_visible()
    inspect(page, "news")
    decide(page, again.id, "Yes")
    expect(page).to_have_title("Case · passerby")


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_sighting_plays_with_its_person_marked(server, log, settings, page, tmp_path, codec, monkeypatch):
    monkeypatch.setattr("passerby.serving.http.routes.footage.PATIENCE_SECONDS", 0.001)
    files = recorders.file_away(recorders.cut(tmp_path / "cut", codec=codec), tmp_path / "rec")
    *_, second, _, last = [each for each in recorders.run(log, settings, tmp_path / "rec")[1] if each.recording]
    eventually(lambda: server.client.get("/v1/status").json()["indexed"] == 10)
    page.goto(f"{server.url}/#token={server.token}")
    follow(page, "Recent")
    card(page, second.id, "#recent").get_by_role("button", name="Play").click()
    expect(page.locator("#scene > img")).to_have_js_property("naturalWidth", 320)
    eventually(lambda: page.evaluate("clip.currentTime > 3 && (clip.pause(), true)"))
    brightness = """async () => {
        await new Promise((done) => setTimeout(done, 200));
        const [frame, mark] = [clip, clip.nextElementSibling].map((each) => each.getBoundingClientRect());
        const canvas = new OffscreenCanvas(frame.width, frame.height).getContext("2d");
        canvas.drawImage(clip, 0, 0, frame.width, frame.height);
        const { data } = canvas.getImageData(mark.x - frame.x, mark.y - frame.y, mark.width, mark.height);
        return data.filter((value, place) => place % 4 === 1 && value > 40).length / (data.length / 4);
    }"""
    assert page.evaluate(brightness) > 0.8
    page.keyboard.press("Escape")
    for path in files:
        path.unlink()
    card(page, last.id, "#recent").get_by_role("button", name="Play").click()
    expect(page.locator("#footage-note")).to_contain_text("no longer there")
