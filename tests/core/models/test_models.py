from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import scenes
import torch
from passerby.cli import doctor_checks as checks
from passerby.core.errors import DownloadFailed, PasserbyError
from passerby.core.models import network
from passerby.core.models.detectors import load_detector
from passerby.core.models.detectors.yolox import _for_any_frame_size, nano_weights
from passerby.core.models.embedder import Backbone, Head, network_input
from passerby.core.models.int8_linear import Int8Linear, quantise
from passerby.core.models.network import Network
from passerby.core.models.onnx_runtime import CPU, CUDA, onnx_session
from passerby.core.models.registry import ModelRegistry, base_model
from passerby.core.settings import Settings
from running import missing


def variant(base, number):
    return replace(base, head=replace(base.head, means=base.head.means + number / 10))


def test_onnxruntime_agrees_with_torch(base):
    crops = np.stack([scenes.photo(person, 0) for person in range(9)])
    with torch.no_grad():
        expected = Network(Settings()).eval()(torch.from_numpy(network_input(crops))).numpy()
    np.testing.assert_allclose(base.backbone(list(crops)), expected, atol=2e-3)


def test_a_row_depends_on_its_own_picture_alone(base):
    crops = [scenes.photo(person, 0) for person in range(7)]
    np.testing.assert_allclose(base(crops)[5], base(crops[5:6])[0], atol=1e-5)


def test_a_head_uses_the_sites_statistics_for_an_unknown_camera():
    head = Head(("döor",), np.array([[1.0, 0], [0, 1]]), np.ones((2, 2)), np.eye(2))
    vectors = Head.from_bytes(head.to_bytes())(np.ones((3, 2)), ["döor", "new", ""])
    assert vectors.tolist() == [[0, 1], [1, 0], [1, 0]]


def test_versions_are_bounded_and_can_be_pinned_rolled_back_and_reset(log, settings, base):
    models = ModelRegistry(log, settings.model_copy(update={"kept_versions": 2}))
    first, second = (models.publish(variant(base, number), 0, 1, {}).name for number in (1, 2))
    assert models.roll_back() == first
    later = [models.publish(variant(base, number), 0, 1, {}).name for number in (3, 4)]
    assert (models.versions().served, list(models.versions().kept)) == (first, [first, *later])
    assert len(list((settings.data / "models").iterdir())) == 4  # three heads and their one backbone
    np.testing.assert_array_equal(models.load().head.means, variant(base, 1).head.means)
    with pytest.raises(PasserbyError, match="no model"):
        models.pin(second)
    models.pin(None)
    assert models.versions().served == later[-1]
    models.reset()
    assert (models.load().name, list((settings.data / "models").iterdir())) == ("base", [])
    models.publish(variant(base, 5), 0, 1, {})  # from a trainer that has not yet seen the reset
    assert models.versions().served == "base"


def test_a_damaged_model_file_is_refused(log, settings, base):
    version = ModelRegistry(log, settings).publish(base, 0, 1, {})
    path = settings.data / "models" / version.head.name
    path.write_bytes(path.read_bytes()[:-1] + b"!")
    with pytest.raises(PasserbyError, match="fails its checksum"):
        ModelRegistry(log, settings).load()


def test_models_can_live_at_an_fsspec_url(log, settings, base):
    models = ModelRegistry(log, settings.model_copy(update={"model_store": "memory://site"}))
    assert models.publish(base, 0, 1, {}).name == models.load().name
    assert not (settings.data / "models").exists()


@pytest.mark.parametrize("content", [None, b"", b"not a model"])
def test_wrong_weights_are_an_error(tmp_path, content):
    path = tmp_path / "mine.onnx"
    if content is not None:
        path.write_bytes(content)
    for load in (load_detector, base_model):
        with pytest.raises(PasserbyError, match=r"mine\.onnx"):
            load(Settings(detector=str(path), backbone=str(path)))


def test_weights_in_the_models_folder_are_checksummed(tmp_path):
    (tmp_path / "yolox_nano.onnx").write_bytes(b"half a download")
    with pytest.raises(PasserbyError, match="fails its checksum"):
        load_detector(Settings(models=tmp_path))


def test_a_model_of_the_wrong_kind_is_named(tmp_path, base):
    (path := tmp_path / "embedder.onnx").write_bytes(base.backbone.onnx)
    with pytest.raises(PasserbyError, match="not a YOLOX model"):
        load_detector(Settings(detector=str(path)))
    with pytest.raises(PasserbyError, match="not a usable ONNX model"):
        Backbone(base.backbone.onnx[:1000], 1)


def test_the_rewritten_yolox_gives_the_numbers_of_the_original():
    try:
        original = nano_weights(Settings().models).read_bytes()
    except DownloadFailed as error:
        missing(str(error))
    picture = {"images": np.random.default_rng(0).uniform(0, 255, (1, 3, 416, 416)).astype(np.float32)}
    outputs = [onnx_session(model, "").run(None, picture)[0] for model in (original, _for_any_frame_size(original))]
    np.testing.assert_allclose(*outputs, atol=1e-3)


def test_a_backbone_gets_the_standardisation_that_it_was_trained_with(monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 255, (1, 128, 64, 3), np.uint8)
    body = network._pretrained(Settings())
    body.pretrained_cfg = body.pretrained_cfg | {"mean": (0.5,) * 3, "std": (0.5,) * 3}
    monkeypatch.setattr(network, "_pretrained", lambda _: body)
    model, given = network.Network(Settings()), []
    body.conv_stem.register_forward_pre_hook(lambda _, inputs: given.append(inputs[0].numpy()))
    model(torch.from_numpy(network_input(pixels)))
    np.testing.assert_allclose(given[0], pixels.transpose(0, 3, 1, 2)[:, ::-1] / 127.5 - 1, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_cuda_build_that_falls_back_to_the_cpu_is_found_out(base, monkeypatch):
    loaded = []
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: loaded.append(True))
    with pytest.raises(PasserbyError, match="built for CUDA, but cannot use it"):
        checks._device(Settings())
    assert loaded
    monkeypatch.setattr("passerby.core.models.devices._device", "cuda:1")
    with pytest.raises(PasserbyError, match="CUDA device 1"):
        onnx_session(base.backbone.onnx, "")
    loaded.clear()
    monkeypatch.setattr("passerby.core.models.devices._device", "cpu")
    assert (onnx_session(base.backbone.onnx, "").get_providers(), loaded) == ([CPU], [])


def test_an_export_has_the_networks_present_weights_and_no_paths(base):
    torch.manual_seed(0)
    model, crops = Network(Settings()).eval(), np.stack([scenes.photo(person, 0) for person in range(3)])
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.mul_(1 + 0.02 * torch.randn_like(tensor))
    exported = Backbone(model.to_onnx(), 1)
    np.testing.assert_allclose(exported(list(crops)), model(torch.from_numpy(network_input(crops))).detach(), atol=2e-3)
    assert not exported.is_equivalent_to(base.backbone)
    assert b"site-packages" not in exported.onnx


def test_the_exporting_process_passes_on_its_error():
    with pytest.raises(PasserbyError, match=r"^Unknown backbone 'no such model'"):
        base_model(Settings(backbone="no such model"))


def test_a_quantised_layer_stays_close_though_one_channel_and_one_token_are_huge():
    torch.manual_seed(0)
    network, tokens = torch.nn.Sequential(torch.nn.Linear(64, 32)).requires_grad_(False), torch.randn(1, 20, 64)
    network[0].weight[:, 3] /= 200
    tokens[:, :, 3] *= 200
    tokens[:, 5] *= 100
    expected = network(tokens)
    quantise(network, lambda _: True, lambda: network(tokens[:, 6:]))
    assert isinstance(network[0], Int8Linear)
    assert ((network(tokens) - expected).norm(dim=-1) / expected.norm(dim=-1)).max() < 0.03
