"""Choosing a person, giving a reason, filtering, and moving about, on real footage."""

from dataclasses import replace

import cv2
import pytest
import scenes
from browser import DESKTOP, PHONE, button, decide, follow, inspect, listed, search_by_picture, sign_in
from passerby.core.log.cluster_topic import publish_clusters
from playwright.sync_api import expect
from running import eventually


def apply_filter(page, camera=None, since="", until=""):
    if not page.locator("dialog").count():
        button(page, "Filter").click()
    if camera:
        page.get_by_role("checkbox", name=camera).check()
    page.get_by_label("From", exact=True).fill(since)
    page.get_by_label("To", exact=True).fill(until)
    button(page, "Apply").click()


def test_back_forward_and_reload_come_to_the_same_search(site, page):
    search_by_picture(page, site)
    everywhere = listed(page)
    apply_filter(page, "c1")
    expect(page.locator("#review .place")).to_have_text(["c1"] * 24)
    filtered = listed(page)
    page.go_back()
    expect(page.locator("#filtering")).to_have_count(0)
    assert listed(page) == everywhere
    page.go_forward()
    expect(page.locator("#filtering")).to_be_visible()
    assert listed(page) == filtered
    page.reload()
    expect(page.locator("#review")).to_contain_text("Pictures are not stored")
    assert listed(page) == filtered
    inspect(page, "reloaded")
    decide(page, filtered[0], "Yes")
    page.reload()
    expect(page.locator("#review .card")).to_have_count(24)
    assert listed(page, "#route") == filtered[:1]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_choice_of_person_can_be_made_again_or_drawn(site, page, size):
    frame, boxes = site.frame()
    page.set_viewport_size(size)
    sign_in(page, site, "operator")
    page.set_input_files("#picture", frame)
    expect(button(page, "Person 2")).to_be_visible()
    inspect(page, "picker")
    button(page, "Person 1").click()
    expect(page.locator("#review .card")).to_have_count(24)
    wrong = listed(page)
    button(page, "Choose someone else").click()
    page.locator("#people button").last.click()
    eventually(lambda: listed(page) not in (wrong, []))

    follow(page, "Find")
    page.get_by_label("Reason").fill("A lost child")
    for _ in range(2):
        page.set_input_files("#picture", frame)
        button(page, "Close").click()
    expect(page.get_by_label("Reason")).to_have_value("A lost child")
    page.set_input_files("#picture", frame)
    left, top, width, height = max(boxes.tolist(), key=lambda box: box[2])
    expect(page.locator(".canvas img")).to_have_js_property("naturalWidth", 360)
    shown = page.locator(".canvas").bounding_box()
    for step, (x, y) in ((page.mouse.down, (left, top)), (page.mouse.up, (left + width, top + height))):
        page.mouse.move(shown["x"] + max(1, x * shown["width"] / 360), shown["y"] + max(1, y * shown["height"] / 288))
        step()
    button(page, "Search for this box").click()
    expect(page.locator("#review .card")).to_have_count(24)
    shape = page.locator("#query img").evaluate("(image) => image.naturalWidth / image.naturalHeight")
    assert shape == pytest.approx(width / height, rel=0.25)


def test_a_small_snip_of_a_group_asks_who_is_meant(site, page):
    frame, _ = site.frame()
    cv2.imwrite(frame, cv2.imread(frame)[20:240, 60:290])
    sign_in(page, site, "operator")
    page.set_input_files("#picture", frame)
    expect(button(page, "Person 2")).to_be_visible()


def test_a_reason_typed_after_the_picture_is_logged_and_never_used_for_the_next_person(site, page):
    search_by_picture(page, site)
    shown = listed(page)
    page.get_by_label("Reason").fill("A theft")
    page.keyboard.press("Enter")
    expect(page.locator("#query")).to_contain_text("Logged.")
    assert set(shown) <= {name for each in site.audit() if each.reason == "A theft" for name in each.clusters}
    follow(page, "Find")
    expect(page.get_by_label("Reason")).to_have_value("")
    page.set_input_files("#picture", site.picture())
    expect(page.locator("#review .card")).to_have_count(24)
    assert [each.reason for each in site.audit() if each.action == "search"][-1] == ""


def test_a_filter_is_kept_in_a_timeline_and_explained_when_it_hides_everyone(site, page):
    search_by_picture(page, site)
    apply_filter(page, "c0")
    expect(page.locator("#review .place")).to_have_text(["c0"] * 24)
    follow(page, "Whole timeline")
    expect(page.locator("#review")).to_contain_text("The filter hides")
    assert set(page.locator("#review .place").all_text_contents()) == {"c0"}
    follow(page, "Back to the matches")
    apply_filter(page, since="2026-06-02T10:00", until="2026-06-01T10:00")
    expect(page.locator("dialog")).to_contain_text("From is later than To.")
    inspect(page, "filter")
    apply_filter(page, since="2026-06-02T10:00")
    expect(page.locator("#verdict")).to_have_text("There are no sightings within the filter to show.")
    expect(page.locator("#filtering")).to_contain_text("Only sightings on c0, from 2 Jun 2026, 10:00:00")
    follow(page, "Clear the filter")
    expect(page.locator("#review .card")).to_have_count(24)


def test_recent_goes_on_past_a_thousand_and_says_where_it_ends(site, page):
    one = scenes.cluster(1, 0, crops=1)
    publish_clusters(site.log, [replace(one, id=f"more-{n}", track=f"more-{n}") for n in range(1000)])
    eventually(lambda: len(site.client.recent(offset=1000, limit=1000)) > 100)
    total, seen = 1000 + len(site.client.recent(offset=1000, limit=1000)), []
    sign_in(page, site, "viewer")
    follow(page, "Recent")
    while True:
        expect(page.locator(".card").first).not_to_have_attribute("data-cluster", seen[-48] if seen else "")
        seen += listed(page, "#recent")
        if not page.get_by_role("link", name="Older").count():
            break
        follow(page, "Older")
    assert len(seen) == len(set(seen)) >= total
    expect(page.locator("main")).to_contain_text("These are the oldest.")
