"""Training on a real GPU. These skip without one."""

import numpy as np
import pytest
import scenes
import torch
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.models.embedder import Backbone
from passerby.core.models.registry import ModelRegistry
from passerby.trainer.fitting.backbone import BackboneTrainer
from passerby.trainer.fitting.process_group import ProcessGroup
from passerby.trainer.online.loop import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def test_the_trainers_features_on_the_gpu_are_those_that_nodes_get_from_its_export(settings, base):
    processes = ProcessGroup(settings)
    backbone = BackboneTrainer(settings, processes, base.head.projection.shape).backbone()
    crops = [scenes.photo(person, 0) for person in range(9)]
    on_gpu, exported = backbone(crops), Backbone(backbone.onnx, 1)(crops)
    assert processes.device.type == "cuda"
    assert np.linalg.norm(on_gpu - exported) < 0.01 * np.linalg.norm(exported)


def test_a_backbone_trained_on_the_gpu_is_published_and_resumes_on_the_cpu(log, settings, base):
    settings = settings.model_copy(update={"backbone_min_clusters": 0, "passes": 4, "device": "cuda"})
    publish_clusters(log, scenes.site(40))
    first = train(log, settings, once=True)
    assert ModelRegistry(log, settings).load().backbone.sha256 != base.backbone.sha256
    publish_clusters(log, scenes.site(40, first=40))
    assert train(log, settings.model_copy(update={"device": "cpu"}), once=True).backbone_steps > first.backbone_steps
