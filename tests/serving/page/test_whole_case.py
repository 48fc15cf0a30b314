"""A case from a picture to its handing over, on real footage, as each role and at each size."""

import zipfile

import pytest
from browser import DESKTOP, PHONE, button, card, decide, follow, inspect, listed, search_by_picture, sign_in
from playwright.sync_api import expect
from running import eventually

SIZES = pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])


def play(page, within):
    within.get_by_role("button", name="Play").click()
    expect(page.locator("#scene > img")).to_have_js_property("naturalWidth", 360)
    eventually(lambda: page.evaluate("clip.currentTime > 1.5"))


@SIZES
def test_an_operator_confirms_sightings_follows_the_route_and_hands_it_over(site, page, size):
    page.set_viewport_size(size)
    page.goto(site.url)
    page.get_by_label("Token").fill(site.tokens["operator"])
    inspect(page, "sign-in")
    page.keyboard.press("Enter")
    page.get_by_label("Reason").fill("A lost bag")
    inspect(page, "start")
    page.set_input_files("#picture", site.picture())
    expect(page.locator("#verdict")).to_contain_text("There are likely matches")
    expect(page.locator("#review .card").first).to_be_in_viewport(ratio=0.8)
    assert page.evaluate("document.documentElement.scrollHeight") < 4000
    inspect(page, "matches")

    page.locator("#review .card").first.focus()
    confirmed = []
    for _ in range(4):
        confirmed.append(page.evaluate("document.activeElement.dataset.cluster"))
        page.keyboard.press("y")
        assert confirmed[-1] not in listed(page)
    page.keyboard.press("u")
    assert confirmed.pop() in listed(page)
    decide(page, listed(page)[-1], "No")
    assert page.evaluate("document.activeElement.matches('#review .card')")
    page.evaluate("scrollTo(0, 0)")
    inspect(page, "answered")

    follow(page, "Route (3)")
    starts = {each["cluster"]: each["start"] for each in site.sightings()[0]}
    expect(page.locator("#review")).to_have_count(0)
    assert listed(page, "#route") == sorted(confirmed, key=starts.get)
    inspect(page, "route")
    play(page, card(page, confirmed[0], "#route"))
    inspect(page, "clip")
    page.keyboard.press("Escape")
    expect(card(page, confirmed[0], "#route").get_by_role("button", name="Play")).to_be_focused()

    button(page, "Export 3").click()
    with page.expect_download() as download:
        button(page, "Evidence package").click()
    expect(page.locator("dialog")).to_contain_text("Exported 3 confirmed sightings.")
    inspect(page, "export")
    with zipfile.ZipFile(download.value.path()) as package:
        assert sum(name.endswith(".mp4") for name in package.namelist()) == 3
        report = package.read("report.html").decode()
    assert all(each in report for each in ("operator-1", "A lost bag", "Asia/Tokyo"))
    button(page, "Close").click()

    expect(button(page, "Erase…")).to_have_count(0)
    button(page, "Keep looking").click()
    inspect(page, "watch")
    button(page, "Start looking").click()
    expect(page.locator("#watching")).to_contain_text("for operator-1: A lost bag")
    follow(page, "Cases")
    expect(page.locator("#cases")).to_contain_text("3 confirmed sightings")
    inspect(page, "cases")
    follow(page, "A lost bag")
    button(page, "Stop looking").click()
    expect(page.locator("#watching")).to_have_count(0)
    assert {each.reason for each in site.audit() if each.who == "operator-1" and each.action != "crops"} == {
        "A lost bag"
    }


@SIZES
def test_a_viewer_looks_and_changes_nothing(site, page, size):
    page.set_viewport_size(size)
    search_by_picture(page, site, "viewer")
    play(page, page.locator("#review .card").first)
    page.keyboard.press("Escape")
    first = listed(page)[0]
    card(page, first).press("y")
    expect(button(page, "Yes")).to_have_count(0)
    follow(page, "Whole timeline")
    expect(page.locator("#review")).to_contain_text("that the model groups as one person")
    inspect(page, "timeline")
    follow(page, "Recent")
    expect(page.locator(".card")).to_have_count(48)
    inspect(page, "recent")
    button(page, "Find this person").first.click()
    expect(page.locator("#review .card")).to_have_count(24)
    expect(page.get_by_role("link", name="Route (0)")).to_be_visible()
    follow(page, "Site")
    expect(page.locator("#learning")).to_contain_text("Learning has helped")
    expect(page.locator("main")).to_contain_text("see the same floor")
    expect(page.locator("main")).to_contain_text("estimate")
    inspect(page, "site")
    assert site.answers() == set()


@SIZES
def test_an_admin_reviews_a_shared_case_erases_its_person_and_gets_a_receipt(site, page, size):
    own = [each["cluster"] for each in site.sightings()[0][:3]]
    case = site.client.open_case(cluster=own[0], reason="A request to be forgotten")["case"]["id"]
    site.client.decide(case, own[1:], True)
    site.client.watch(case, 1, "Until it is settled")
    page.set_viewport_size(size)
    page.goto(f"{site.url}/#/case/{case}")
    page.get_by_label("Token").fill(site.tokens["admin"])
    page.keyboard.press("Enter")
    expect(page.locator("#watching")).to_contain_text("for tester: Until it is settled")
    button(page, "Erase…").click()
    expect(page.locator(".strip img")).to_have_count(3)
    inspect(page, "erase")
    button(page, "Erase 3 sightings").click()
    with page.expect_download() as download:
        button(page, "Save the receipt").click()
    inspect(page, "receipt")
    receipt = download.value.path().read_text()
    assert all(each in receipt for each in (*own, "3 sightings erased by admin-1", "A request to be forgotten"))
    assert not {each["cluster"] for each in site.client.recent(limit=1000)} & set(own)
    page.goto(f"{site.url}/#/case/{case}")
    expect(page.locator("main")).to_contain_text("There is no such case.")


def test_a_region_to_ignore_is_drawn_on_a_snapshot_and_copied(site, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    sign_in(page, site, "admin")
    follow(page, "Site")
    button(page, "Snapshot of c0").click()
    expect(page.locator(".canvas img")).to_have_js_property("naturalWidth", 360)
    frame = page.locator(".canvas").bounding_box()
    for step, (x, y) in ((page.mouse.down, (0.25, 0.125)), (page.mouse.up, (0.75, 0.5))):
        page.mouse.move(frame["x"] + x * frame["width"], frame["y"] + y * frame["height"])
        step()
    button(page, "Copy").click()
    inspect(page, "snapshot")
    name, _, regions = page.evaluate("navigator.clipboard.readText()").partition(" = ")
    assert (name, page.evaluate(regions)) == ("ignore", [pytest.approx([0.25, 0.125, 0.75, 0.5], abs=0.01)])
