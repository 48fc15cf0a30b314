"""A real browser at a real server, and the steps that tests of the page share."""

import csv
import os
import shutil
import subprocess
import warnings
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from passerby.core.log import Topic, open_log
from passerby.core.records import Answer, AuditEntry
from passerby.core.settings import Settings
from passerby.serving.client import Client
from passerby.serving.http.tokens import Tokens
from playwright.sync_api import expect
from running import background, command, eventually, free_port, listening, missing

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 320, "height": 640}
AXE = Path(__file__).parents[1] / "node_modules/axe-core/axe.min.js"
NO_AXE = "Accessibility is not checked, as axe is not installed: run npm install"
CROWDED_FRAME = 1000


class Site:
    """`passerby serve` on a data folder, with a token named after each role."""

    def __init__(self, terrace, folder):
        self._stack, self.folder, self.terrace = ExitStack(), folder, terrace
        self.log = self._stack.enter_context(open_log(Settings(data=terrace.data)))
        self.tokens = {role: Tokens(self.log).create(f"{role}-1", role) for role in ("viewer", "operator", "admin")}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = self._stack.enter_context(Client(self.url, Tokens(self.log).create("tester", "admin")))

    def start(self, *options):
        where = ("--data", self.terrace.data, "--port", self.port, "--set", f"models={self.terrace.models}")
        arguments = command(*(options or ["serve"]), *where)
        self.process = self._stack.enter_context(background(arguments, stderr=subprocess.DEVNULL))
        eventually(lambda: listening(self.port) and self.client.status()["caught_up"])

    def close(self):
        self.process.kill()
        self._stack.close()

    def sightings(self):
        """Those of the person who was seen most, and everyone else's."""
        everyone = self.client.recent(limit=1000)
        identities = [each["identity"] for each in everyone if each["identity"]]
        most = max(sorted(identities), key=identities.count)
        own = sorted((each for each in everyone if each["identity"] == most), key=lambda each: -each["crops"])
        return own, [each for each in everyone if each["identity"] not in (most, None)]

    def picture(self):
        (path := self.folder / "person.jpg").write_bytes(self.client.crop(self.sightings()[0][0]["cluster"], 2))
        return path

    def frame(self):
        """A frame with several people, and their labelled boxes as left, top, width and height."""
        video = cv2.VideoCapture(self.terrace.footage / "c0.mp4")
        video.set(cv2.CAP_PROP_POS_FRAMES, CROWDED_FRAME - 1)
        cv2.imwrite(path := self.folder / "frame.png", video.read()[1])
        labels = np.loadtxt(self.terrace.footage / "c0.txt", delimiter=",")
        return path, labels[labels[:, 0] == CROWDED_FRAME, 2:6].astype(int)

    def audit(self):
        return list(self.log.table(Topic.AUDIT, AuditEntry).values())

    def answers(self):
        return {(each.first, each.second, each.same) for each in self.log.table(Topic.CONSTRAINTS, Answer).values()}


def launch(playwright):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        missing("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
    return playwright.chromium.launch(executable_path=chromium, args=quiet)


def sign_in(page, site, role):
    page.goto(f"{site.url}/#token={site.tokens[role]}")
    expect(page.locator("#user")).to_contain_text(f"{role}-1 ({role})")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def follow(within, name):
    within.get_by_role("link", name=name).first.click()


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def search_by_picture(page, site, role="operator"):
    sign_in(page, site, role)
    page.set_input_files("#picture", site.picture())
    expect(page.locator("#review .card")).to_have_count(24)
    settled(page)


def listed(page, section="#review"):
    settled(page)
    return page.locator(f"{section} .card").evaluate_all("(cards) => cards.map((each) => each.dataset.cluster)")


def card(page, cluster, section="#review"):
    return page.locator(f"{section} [data-cluster='{cluster}']")


def decide(page, cluster, word):
    button(card(page, cluster), word).click()
    settled(page)


def exported(page):
    """The clusters in the case's table."""
    page.get_by_role("button", name="Export").click()
    with page.expect_download() as download:
        button(page, "Table").click()
    return [row["cluster"] for row in csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())]


def inspect(page, name):
    """The screen fits its width, and axe finds no serious fault. With SCREENSHOTS set, it is saved in that folder."""
    settled(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], name
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(700)
        page.screenshot(path=f"{folder}/{page.viewport_size['width']}-{name}.png")
    if not AXE.exists():
        assert not os.environ.get("REQUIRE_REAL_PARTS"), NO_AXE
        return warnings.warn(NO_AXE, stacklevel=1)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == [], name
