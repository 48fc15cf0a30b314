"""Two nodes on Kafka, searched while clusters come and go and the model changes. One is killed, and started again.

DATA is a site with four versions or more, such as `market curve --data DATA` leaves. Each version is given a random
rotation, so a query that met another version's vectors would score near 0. A match counts as mixed if its score is
under half of its cosine in the version that the response names.
"""

import argparse
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path

import httpx
import numpy as np
from passerby.core.log import Topic, open_log
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.registry import ModelRegistry
from passerby.core.records import Cluster, evenly_spaced
from passerby.core.settings import Settings
from passerby.serving.client import ApiError, Client
from passerby.serving.http.tokens import Tokens
from scipy.stats import ortho_group

from benchmarks.measuring import PASSERBY, free_port, report, running, wait_until_ready

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("kafka")
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    with open_log(trained := Settings(data=options.data)) as source:
        clusters = source.table(Topic.CLUSTERS, Cluster)
        waiting = [
            ModelRegistry(source, trained).load(name)
            for name in evenly_spaced(list(ModelRegistry(source, trained).versions().kept), 4)
        ]
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        shared = {
            "kafka": options.kafka,
            "topic_prefix": f"churn-{uuid.uuid4().hex[:8]}",
            "model_store": f"{scratch}/models",
        }
        log = stack.enter_context(open_log(settings := Settings(data=scratch, **shared)))
        token, ports, served = Tokens(log).create("benchmark", "admin"), [free_port(), free_port()], {}
        flags = [part for pair in shared.items() for part in ("--set", "=".join(pair))]

        def swap() -> None:
            model = waiting.pop(0)
            rotation = ortho_group.rvs(model.head.projection.shape[1], random_state=len(waiting)).astype(np.float32)
            model = replace(model, head=replace(model.head, projection=model.head.projection @ rotation))
            served[ModelRegistry(log, settings).publish(model, 0, 0, {}).name] = model

        @cache
        def vector(version: str, name: str, crops: int) -> np.ndarray:
            model, cluster = served[version], clusters[name]
            features = model.backbone([crop.jpeg for crop in cluster.crops[:crops]])
            return model.head(features.mean(0, keepdims=True), [cluster.camera])[0]

        def start(port: int) -> object:
            return stack.enter_context(
                running(*PASSERBY, "serve", "--data", scratch / str(port), "--port", port, *flags)
            )

        names, rng, tally = list(clusters), np.random.default_rng(0), Counter()
        swap()
        publish_clusters(log, [clusters[name] for name in names[:1000]])
        nodes, clients = [start(port) for port in ports], [Client(f"http://127.0.0.1:{port}", token) for port in ports]
        list(map(wait_until_ready, ports))
        began, erased = time.monotonic(), {}

        def search(client: Client, name: str) -> dict:
            return client.search(clusters[name].crops[0].jpeg, camera=clusters[name].camera, box="whole", limit=3)

        while (done := (time.monotonic() - began) / 60 / options.minutes) < 1:
            turn, name = tally["searches"], names[rng.integers(300)]
            tally["searches"] += 1
            try:
                answer = search(clients[turn % 2], name)
                for match in answer["matches"]:
                    cosine = vector(answer["model"], name, 1) @ vector(answer["model"], match["cluster"], 99)
                    tally["mixed"] += int(match["score"] < cosine / 2)
                    tally["shown over 5 s after erasure"] += time.monotonic() - erased.get(match["cluster"], np.inf) > 5
                if turn % 51 == 50:
                    tally["erased"] += clients[turn % 2].erase(clusters=[gone := answer["matches"][0]["cluster"]])
                    erased[gone] = time.monotonic()
            except (ApiError, httpx.HTTPError) as error:
                tally[f"failed: {error}"] += 1
            if turn % 5 == 0:
                tally["added"] += publish_clusters(log, [clusters[names[1000 + tally["added"]]]])
            if waiting and done > len(served) / 4:
                swap()
            time.sleep(0.15)
        nodes[1].kill()
        publish_clusters(log, [clusters[name] for name in names[-200:]])
        start(ports[1])
        wait_until_ready(ports[1])
        time.sleep(10)
        agreeing = [
            [(each["cluster"], each["score"]) for each in search(client, name)["matches"]]
            for name in names[-100:]
            for client in clients
        ]
        report(
            **tally,
            versions=len(served),
            same_answers_of_100=sum(a == b for a, b in zip(agreeing[::2], agreeing[1::2])),
        )
