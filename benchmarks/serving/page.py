"""The page in Chromium, and search by description, on the made-up gallery that scale.py leaves in SITE.

Each cluster is given an identity, one of them of 5,000 clusters, and a random vector for its description.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from passerby.core.gallery.clusters import Gallery
from passerby.core.gallery.identities import LATEST, last_refinement
from passerby.core.log import Log, Message, Topic, open_log
from passerby.core.models.embedder import l2_normalise
from passerby.core.models.siglip import DIMENSION
from passerby.core.records import Membership, Refinement, encode
from passerby.core.settings import Settings
from passerby.serving.client import ApiError, Client
from passerby.serving.http.tokens import Tokens
from playwright.sync_api import Page, sync_playwright

from benchmarks.measuring import PASSERBY, free_port, median_seconds, report, running, usage, wait_until_ready
from benchmarks.serving.scale import PART

LARGEST = 5000


def fill(log: Log, gallery: Gallery) -> None:
    count, rng = gallery.count(), np.random.default_rng(0)
    gallery.descriptions.list_new_clusters()
    for first in range(1, count, PART):
        numbers, vectors = range(first, first + PART), l2_normalise(rng.standard_normal((PART, DIMENSION), "f4"))
        gallery.descriptions.put((2, each.tobytes(), number) for each, number in zip(vectors.astype("<f2"), numbers))
        identities = {number: f"p{number // 7}" if number % (count // LARGEST) else "largest" for number in numbers}
        log.publish(
            Topic.IDENTITIES, [Message(f"c{n}", encode(Membership(each, None, 1))) for n, each in identities.items()]
        )
    refinement = Refinement(1, time.time(), 0, "", "", count, count // 7, 0, 0, "plain", {}, ())
    log.put(Topic.REFINEMENTS, LATEST, refinement)


def time_page(page: Page, url: str, client: Client, count: int, picture: Path) -> None:
    def step(name: str, action: Callable[[], object], shown: str) -> None:
        began = time.perf_counter()
        action()
        while not page.evaluate("(wanted) => !!document.querySelector(wanted)", f"main[aria-busy=false] {shown}"):
            time.sleep(0.01)
            assert time.perf_counter() - began < 60, name
        report(page=name, seconds=time.perf_counter() - began)

    def click(name: str) -> Callable[[], None]:
        return page.get_by_text(name, exact=True).first.click

    step("sign in", partial(page.goto, url), "#picture")
    step("search by picture", partial(page.set_input_files, "#picture", picture), "#review .card")
    step("yes", click("Yes"), "#route .card")
    step("recent", click("Recent"), "#recent .card")
    step("site", click("Site"), "svg")
    case = client.open_case(cluster=f"c{count}")["case"]["id"]
    address = f"{url.partition('#')[0]}#/case/{case}"
    step("a case in the largest identity", partial(page.goto, address), "#review .card")
    step("its timeline", partial(page.goto, f"{address}?identity=largest&page=100"), "#review nav")
    client.decide(case, [each["cluster"] for each in client.timeline("largest")[:998]], True)
    step("with 999 confirmed", partial(page.goto, address), "#route .card:nth-child(999)")
    step("one more yes", click("Yes"), "#route .card:nth-child(1000)")


def is_describing(client: Client) -> bool:
    try:
        return bool(client.search(text="a person"))
    except ApiError:
        return False


def main(site: Path, picture: Path) -> None:
    with open_log(Settings(data=site)) as log, Gallery(site) as gallery:
        if not last_refinement(log):
            fill(log, gallery)
        token, count, port = Tokens(log).create("benchmark", replace=True), gallery.count(), free_port()
    client, began = Client(url := f"http://127.0.0.1:{port}", token), time.perf_counter()
    with running(*PASSERBY, "serve", "--data", site, "--port", port, "--set", "describe=true") as server:
        wait_until_ready(port)
        while not is_describing(client):
            time.sleep(1)
        report(described=client.status()["described"], ready_seconds=time.perf_counter() - began, **usage(server))
        for cameras in ([], ["cam7"]):
            search = partial(client.search, text="a woman in a red coat with a black bag", cameras=cameras)
            report(text_search_seconds=median_seconds(search, 15), cameras=cameras)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            time_page(page, f"{url}/#token={token}", client, count, picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path)
    parser.add_argument("picture", type=Path, help="a crop to search by")
    main(**vars(parser.parse_args()))
