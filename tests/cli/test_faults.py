"""Every stage and the broker, killed at random. TEST_KILLS=200 is the long version."""

import os
import random
import subprocess
import time
from contextlib import ExitStack, closing

import httpx
import pytest
import scenes
from passerby.core.gallery.clusters import Gallery
from passerby.core.log import Topic, open_log
from passerby.core.log.spool import Spool
from passerby.core.records import Cluster
from passerby.ingest.pipeline import ingest
from passerby.ingest.sources.arguments import parse_sources
from running import background, command, eventually, free_port
from servers import Broker, Camera

KILLS = int(os.environ.get("TEST_KILLS", 5))
SLOW = "scenes:slow_detector"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with closing(Broker(tmp_path_factory.mktemp("broker"))) as broker:
        yield broker


def clean_run(log, settings, *videos):
    ingest(parse_sources([str(video) for video in videos]), log, settings)
    return log.table(Topic.CLUSTERS, Cluster)


@pytest.mark.timeout(600 + 20 * KILLS)
def test_the_gallery_ends_with_exactly_the_clusters_of_a_clean_run(broker, log, settings, tmp_path):
    walks = [[(person + 100 * part, *rest) for person, *rest in scenes.crowd(12)] for part in range(2 + KILLS // 2)]
    videos = [scenes.write_video(tmp_path / f"{part}.avi", each) for part, each in enumerate(walks)]
    expected, rng = clean_run(log, settings, *videos), random.Random(7)
    shared = ("--kafka", broker.address, "--set", f"model_store={tmp_path}/models")
    stages = {"ingest": ("--detector", SLOW, *videos), "train": (), "serve": ("--port", free_port())}
    stages["refine"] = ("--repeat", "--set", "refine_minutes=0.05")
    with ExitStack() as stack, Gallery(tmp_path / "serve") as gallery:

        def start(name):
            return stack.enter_context(background(command(name, *stages[name], "--data", tmp_path / name, *shared)))

        def all_arrived():
            for name, process in running.items():
                if process.poll():  # it started while the broker was away, and a supervisor would try again
                    running[name] = start(name)
            return (
                running["ingest"].poll() == 0
                and (done := gallery.indexed())
                and done.up_to == gallery.last_number_used()
                and gallery.count() >= len(expected)
            )

        running = {name: start(name) for name in stages}
        eventually(gallery.count)
        for victim in rng.sample([*stages, "broker"] * (KILLS // 5), KILLS // 5 * 5):
            time.sleep(rng.uniform(0.2, 5))
            if victim == "broker":
                broker("kill9")
                broker("start")
            else:
                running[victim].kill()
                running[victim].wait()
                running[victim] = start(victim)
            all_arrived()
        eventually(all_arrived, 600)
        assert {each.id: gallery.get_by_id(each.id) for each in gallery.newest()} == expected
        assert running["train"].poll() is None


def test_a_file_is_ingested_whole_through_an_outage(broker, log, settings, clip, tmp_path):
    """TEST_OUTAGE_SECONDS=300 is the long version."""
    remote = settings.model_copy(update={"kafka": broker.address, "topic_prefix": "outage"})
    site, port = ("--data", tmp_path / "ingest", "--kafka", broker.address, "--set", "topic_prefix=outage"), free_port()

    def metric(name):
        lines = httpx.get(f"http://127.0.0.1:{port}/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(name))

    with background(
        command("ingest", clip, "--detector", SLOW, "--metrics-port", port, *site), stderr=subprocess.PIPE
    ) as process:
        process.stderr.readline()
        broker("kill9")
        with Spool(tmp_path / "ingest", "outage") as spool:
            eventually(lambda: Topic.SOURCES in [topic for _, topic, _ in spool.oldest(99)])
        memory = metric("process_resident_memory_bytes")
        time.sleep(float(os.environ.get("TEST_OUTAGE_SECONDS", 0)))
        assert (metric("process_resident_memory_bytes") < 1.05 * memory, metric("passerby_spool_bytes") > 0) == (
            True,
            True,
        )
        broker("start")
        assert process.wait(120) == 0
    with open_log(remote) as kafka:
        assert kafka.table(Topic.CLUSTERS, Cluster) == clean_run(log, settings, clip)


def test_a_site_that_starts_before_its_broker_spools_and_then_serves(broker, tmp_path):
    port, site = free_port(), ("--data", tmp_path / "site", "--kafka", broker.address, "--set", "topic_prefix=early")
    broker("stop")
    with closing(Camera(tmp_path)) as camera, Spool(tmp_path / "site", "early") as spool:
        camera.switch_on(scenes.write_video(tmp_path / "loop.mp4", scenes.crowd(3), codec="libx264"))
        with background(command("run", camera.url, "--detector", scenes.DETECTOR, "--port", port, *site)) as process:
            first = eventually(lambda: process.poll() is None and spool.oldest(1))[0][2].key
            broker("start")
            with Gallery(tmp_path / "site") as gallery:
                eventually(lambda: gallery.get_by_id(first))
            eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz").is_success)
