"""A token is revoked, the server goes away, and a camera is cut."""

import signal
import subprocess

import pytest
from browser import Site, button, follow, inspect, listed, search_by_picture, sign_in
from passerby.serving.http.tokens import Tokens
from playwright.sync_api import expect
from servers import Camera


def test_nothing_of_a_revoked_user_stays_for_the_next(site, page):
    search_by_picture(page, site)
    page.get_by_label("Reason").fill("The first user's reason")
    page.keyboard.press("Enter")
    expect(page.locator("#query")).to_contain_text("Logged.")
    Tokens(site.log).revoke("operator-1")
    expect(page.locator("main")).to_contain_text("your token was revoked")
    page.get_by_label("Token").fill(site.tokens["viewer"])
    page.keyboard.press("Enter")
    expect(page.locator("#user")).to_contain_text("viewer-1")
    expect(page.get_by_label("Reason")).to_have_value("")
    expect(page.locator("img")).to_have_count(0)
    follow(page, "Cases")
    expect(page.locator("main")).to_contain_text("There are none.")
    assert [each for each in site.audit() if each.who == "viewer-1"] == []


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["stopped", "hung"])
def test_the_page_says_that_the_server_is_away_and_recovers(site, page, fault):
    search_by_picture(page, site)
    site.process.send_signal(fault)
    follow(page, "Show more")
    page.keyboard.press("End")
    lost = page.locator("#banners .lost")
    expect(lost).to_contain_text("The server does not answer.")
    expect(lost).to_be_in_viewport()
    if fault == signal.SIGKILL:
        inspect(page, "away")
        site.start()
    else:
        site.process.send_signal(signal.SIGCONT)
    expect(page.locator("#review .card")).to_have_count(48)
    expect(page.get_by_text("does not answer")).to_have_count(0)
    assert len(listed(page)) == 48
    for place in (23, 47):
        page.locator("#review .card").nth(place).scroll_into_view_if_needed()
        expect(page.locator("#review .card").nth(place).locator("img").first).not_to_have_js_property("naturalWidth", 0)


def test_no_token_signs_in_while_the_server_is_away_and_a_wrong_one_never_does(site, page):
    page.goto(site.url)
    page.get_by_label("Token").fill("made up")
    button(page, "Sign in").click()
    expect(page.locator("main")).to_contain_text("That token is not valid.")
    site.process.kill()
    site.process.wait()
    button(page, "Sign in").click()
    expect(page.locator("main")).to_contain_text("The server does not answer.")
    expect(page.locator("#user")).to_have_count(0)


def test_a_camera_that_is_cut_shows_as_down(terrace, page, tmp_path):
    camera, site, video = Camera(tmp_path), Site(terrace, tmp_path), tmp_path / "live.mp4"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", terrace.footage / "c0.mp4", "-t", "4", "-g", "10", video], check=True
    )
    try:
        camera.switch_on(video)
        site.start("run", f"door={camera.url}")
        sign_in(page, site, "viewer")
        follow(page, "Site")
        state = page.locator("#cameras li", has_text="door").locator(".state")
        expect(state).to_have_text("Live")
        camera.close()
        expect(state).to_have_text("Down")
    finally:
        camera.close()
        site.close()


def test_what_is_answered_while_the_server_is_away_is_sent_when_it_is_back(site, page):
    search_by_picture(page, site)
    first = listed(page)[0]
    site.process.kill()
    site.process.wait()
    page.locator("#review .card").first.press("y")
    page.get_by_label("Reason").fill("A theft")
    page.keyboard.press("Enter")
    expect(page.locator("#banners .lost")).to_be_visible()
    site.start()
    expect(page.locator("#query")).to_contain_text("Logged.")
    assert [(each["cover"], each["reason"]) for each in site.client.cases()] == [(first, "A theft")]
