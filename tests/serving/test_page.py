import csv
import shutil
from dataclasses import replace

import cv2
import pytest
import recorders
import scenes
from passerby.core.log import Topic
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.records import Answer, AuditEntry
from playwright.sync_api import expect, sync_playwright
from running import eventually, missing

NAME = "=<b>east</b> & door"


@pytest.fixture
def page(server):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page(timezone_id="Asia/Tokyo")
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda each: each.url.removeprefix("blob:").startswith(server.url) or faults.append(each.url)
        )
        yield page
        assert faults == []


def test_an_operator_signs_in_searches_with_a_frame_filters_answers_and_exports(server, log, page, tmp_path):
    wanted = [replace(scenes.cluster(77, 5000), camera=NAME), scenes.cluster(77, 6000)]
    publish_clusters(log, wanted)
    eventually(lambda: server.client.get("/v1/status").json()["indexed"] == 8)
    cv2.imwrite(tmp_path / "frame.png", scenes.frame_of(50, 77))

    page.goto(server.url)
    page.get_by_label("Token").fill(server.token)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("8 sightings · model base · times in Asia/Tokyo")
    page.get_by_label("Reason").fill("<i>lost</i> child")
    page.set_input_files("#picture", tmp_path / "frame.png")
    expect(page.get_by_role("button", name="Person 1")).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(8)
    assert sorted(page.locator(".card h4").all_text_contents()[:2]) == [NAME, "cam0"]
    expect(page.locator(".card img").first).to_have_js_property("naturalHeight", 128)

    def press(cluster, name, pressed="true"):
        page.evaluate("document.querySelector('#weak-matches').open = true")
        button = page.locator(f"#card-{cluster.id}").get_by_role("button", name=name, include_hidden=True)
        button.click()
        expect(button).to_have_attribute("aria-pressed", pressed)

    def stored():
        return {(each.first, each.second, each.same) for each in log.table(Topic.CONSTRAINTS, Answer).values()}

    stranger = server.clusters[0]
    for cluster in (stranger, *wanted):
        press(cluster, "Same")
    expect(page.locator(f"#likely #card-{stranger.id}")).to_have_count(1)
    press(stranger, "Different")
    expect(page.locator(f"#weak #card-{stranger.id} .export")).not_to_be_checked()
    assert stored() == {(wanted[0].id, wanted[1].id, True), (wanted[0].id, stranger.id, False)}
    press(stranger, "Different", "false")
    assert list(log.table(Topic.CONSTRAINTS, Answer).values()) == [
        Answer(wanted[0].id, wanted[1].id, True, "tester", "<i>lost</i> child")
    ]

    page.get_by_text("Filter by camera").click()
    page.get_by_role("checkbox", name=NAME).check()
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".card")).to_have_count(1)
    expect(page.get_by_role("status")).to_contain_text(f"This person was likely seen on {NAME}.")
    page.get_by_role("checkbox", name="Export").check()
    files = {}
    for name in ("Export CSV", "Export contact sheet"):
        with page.expect_download() as download:
            page.get_by_role("button", name=name).click()
        files[name] = download.value.path().read_text("utf-8-sig")
    assert [row["camera"] for row in csv.DictReader(files["Export CSV"].splitlines())] == [f"'{NAME}"]
    assert [(each.action, each.reason) for each in log.table(Topic.AUDIT, AuditEntry).values()][-1] == (
        "export",
        "<i>lost</i> child",
    )
    sheet = page.context.browser.new_page()
    sheet.set_content(files["Export contact sheet"])
    expect(sheet.locator("body")).to_contain_text("<i>lost</i> child")
    expect(sheet.locator("figcaption")).to_contain_text(NAME)


def test_recent_people_can_be_found_and_the_site_seen_on_a_phone(server, page, tmp_path):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{server.url}/#token={server.token}")
    page.get_by_role("button", name="Recent").click()
    assert "token" not in page.url
    page.get_by_role("button", name="Find this one").first.click()
    expect(page.locator("#results .card").first).to_have_id(f"card-{server.clusters[-1].id}")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    (tmp_path / "notes.png").write_text("not a picture")
    page.set_input_files("#picture", tmp_path / "notes.png")
    expect(page.get_by_role("status")).to_contain_text("not a picture")
    page.get_by_role("button", name="Site").click()
    expect(page.locator("#health")).to_contain_text("cam0")


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_sighting_plays_with_its_person_marked(server, log, settings, page, tmp_path, codec, monkeypatch):
    monkeypatch.setattr("passerby.serving.http.routes.footage.PATIENCE_SECONDS", 0.001)
    files = recorders.file_away(recorders.cut(tmp_path / "cut", codec=codec), tmp_path / "rec")
    *_, second, _, last = [each for each in recorders.run(log, settings, tmp_path / "rec")[1] if each.recording]
    eventually(lambda: server.client.get("/v1/status").json()["indexed"] == 10)
    page.goto(f"{server.url}/#token={server.token}")
    page.get_by_role("button", name="Recent").click()
    page.locator(f"#card-{second.id}").get_by_role("button", name="Play").click()
    expect(page.locator("#scene img")).to_have_js_property("naturalWidth", 320)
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
    page.locator(f"#card-{last.id}").get_by_role("button", name="Play").click()
    expect(page.locator("#footage-note")).to_contain_text("no longer there")
