"""Stages fail alone, and come back."""

import threading

import pytest
import scenes
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.registry import ModelRegistry
from passerby.serving.search.node import Node
from passerby.trainer.online.checkpoint import Checkpoint
from passerby.trainer.online.loop import train
from prometheus_client import REGISTRY
from running import eventually


def faults(stage):
    return REGISTRY.get_sample_value("passerby_stage_faults_total", {"stage": stage})


@pytest.fixture
def failing_once(monkeypatch):
    monkeypatch.setattr("passerby.core.retry.RETRY_SECONDS", 0.01)

    def patch(owner, name, error):
        errors, real = [error], getattr(owner, name)

        def method(*arguments):
            if errors:
                raise errors.pop()
            return real(*arguments)

        monkeypatch.setattr(owner, name, method)

    return patch


def run_until(condition, job):
    (thread := threading.Thread(target=job, args=(stop := threading.Event(),))).start()
    try:
        eventually(lambda: condition() or not thread.is_alive())
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [(ModelRegistry, "_write", OSError(28, "No space left")), (Checkpoint, "pool", MemoryError())],
)
def test_the_trainer_comes_back(log, settings, failing_once, owner, name, error):
    publish_clusters(log, scenes.site(8))
    failing_once(owner, name, error)
    before = faults("training")
    run_until(lambda: ModelRegistry(log, settings).versions().kept, lambda stop: train(log, settings, stop=stop))
    assert faults("training") == before + 1


def test_a_node_comes_back(log, settings, failing_once):
    publish_clusters(log, scenes.site(2))
    failing_once(Node, "_follow_people", RuntimeError("a library's own"))
    before = faults("serving")
    with Node(log, settings, is_server=True) as node:
        run_until(lambda: node.caught_up, node.follow)
    assert faults("serving") == before + 1
