import json
import os
import re
import subprocess
import sys
import tomllib
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import scenes
import typer
import yaml
from passerby.cli.app import app
from passerby.core.images import encode_jpeg
from passerby.core.log.cluster_topic import publish_clusters
from passerby.core.settings import Settings
from passerby.serving.http.tokens import Tokens
from prometheus_client import REGISTRY
from running import background, command, eventually, free_port, listening
from servers import Camera, prometheus, require

DEPLOY = Path(__file__).parents[2] / "deploy"
MANIFESTS = [
    each
    for path in (DEPLOY / "kubernetes").glob("*.yaml")
    for each in yaml.safe_load_all(path.read_text())
    if each["kind"] != "Kustomization"
]
SERVICES = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]
QUERIES = [
    target["expr"]
    for path in (DEPLOY / "grafana/dashboards").glob("*.json")
    for panel in json.loads(path.read_text())["panels"]
    for target in panel["targets"]
]


def check(*arguments, **options):
    require(arguments[0])
    done = subprocess.run(arguments, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_every_command_and_setting_that_they_name_exists():
    texts = {path: path.read_text() for path in DEPLOY.rglob("*") if path.is_file() and path.suffix != ".pyc"}
    commands = [line.split() for text in texts.values() for line in re.findall(r"ExecStart=\S+ (.*)", text)]
    commands += [
        yaml.safe_load(line) for text in texts.values() for line in re.findall(r"(?:args:|command:|\nCMD) (\[.*)", text)
    ]
    assert len(commands) == 13
    for name, *options in commands:
        typer.main.get_command(app).commands[name].make_context(name, options)
    variables = {name.lower() for text in texts.values() for name in re.findall(r"PASSERBY_([A-Z_]+)", text)}
    assert {"kafka", "data"} <= variables <= {"config", *Settings.model_fields}
    configs = [
        texts[DEPLOY / "passerby.toml"],
        *(each["data"]["passerby.toml"] for each in MANIFESTS if "data" in each),
    ]
    assert [len(Settings(**tomllib.loads(config)).cameras) for config in configs] == [1, 1]


def test_compose_is_valid_has_no_default_password_and_listens_on_loopback():
    arguments = ("docker-compose", "-f", DEPLOY / "compose/compose.yaml", "config", "--quiet")
    check(*arguments, env=os.environ | {"GRAFANA_PASSWORD": "made-up"})
    assert subprocess.run(arguments, capture_output=True, env=os.environ | {"GRAFANA_PASSWORD": ""}).returncode
    assert [port.rsplit(":", 2)[0] for service in SERVICES.values() for port in service.get("ports", [])] == [
        "127.0.0.1"
    ] * 3


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: f"{each['kind']} {each['metadata']['name']}")
def test_kubernetes_manifests_are_valid(manifest):
    assert kubernetes_validate.validate(manifest, kubernetes_validate.utils.latest_version(), strict=True)


def test_systemd_units_are_valid(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(
            unit.read_text().replace("/opt/passerby/bin", str(Path(sys.executable).parent))
        )
    assert "passerby-" not in check("systemd-analyze", "verify", *tmp_path.iterdir()).stderr


def test_each_alert_has_an_action_real_metrics_and_a_test_that_fires_it():
    folder = DEPLOY / "prometheus"
    check("promtool", "check", "config", folder / "prometheus.yml")
    check("promtool", "test", "rules", folder / "alerts.test.yml")
    rules = yaml.safe_load((folder / "alerts.yml").read_text())["groups"][0]["rules"]
    tested = re.findall(r'alertname="(\w+)", alertstate="firing"', (folder / "alerts.test.yml").read_text())
    assert [rule["alert"] for rule in rules if rule["annotations"]["action"]] == tested
    named = {
        re.sub("_(total|count)$", "", name) for rule in rules for name in re.findall(r"passerby_\w+", rule["expr"])
    }
    assert named <= {family.name for family in REGISTRY.collect()}


def test_every_panel_has_data_from_a_running_system(log, settings, tmp_path):
    require("prometheus", "promtool")
    publish_clusters(log, scenes.site(20))
    ports = {f"passerby-{stage}": free_port() for stage in ("ingest", "train", "serve")}
    site, headers = ("--data", settings.data), {"Authorization": f"Bearer {Tokens(log).create('tester')}"}
    # A small site has no loss to show, as its head is found in closed form.
    descend = ["--set=backbone_min_clusters=0", "--set=backbone_min_people=0", "--set=passes=0"]
    with ExitStack() as stack:
        camera = stack.enter_context(closing(Camera(tmp_path)))
        camera.switch_on(scenes.write_video(tmp_path / "loop.mp4", scenes.crowd(3), codec="libx264"))
        for stage in [
            ("ingest", f"door={camera.url}", "--detector", scenes.DETECTOR, "--metrics-port", ports["passerby-ingest"]),
            ("train", "--metrics-port", ports["passerby-train"], *descend),
            ("serve", "--port", ports["passerby-serve"]),
            ("refine", "--repeat", "--set", "refine_minutes=0.1"),
        ]:
            stack.enter_context(background(command(*stage, *site)))
        ask, empty = stack.enter_context(prometheus(tmp_path, ports)), set(QUERIES)
        eventually(lambda: all(map(listening, ports.values())))

        def all_have_data():
            query = {"image": encode_jpeg(scenes.photo(1, 1))}
            httpx.post(
                f"http://127.0.0.1:{ports['passerby-serve']}/v1/search", files=query, headers=headers, timeout=60
            )
            for each in list(empty):
                if any(series["value"][1] != "NaN" for series in ask(each.replace("$__rate_interval", "1m"))):
                    empty.remove(each)
            return not empty

        assert len(QUERIES) > 20
        eventually(all_have_data, 200)
        for port in ports.values():
            check("promtool", "check", "metrics", input=httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text)


def test_no_two_services_build_one_tag_and_the_gpu_files_ask_for_a_gpu():
    files = [part for name in ("compose.yaml", "compose.gpu.yaml") for part in ("-f", DEPLOY / "compose" / name)]
    merged = check("docker-compose", *files, "config", env=os.environ | {"GRAFANA_PASSWORD": "made-up"}).stdout
    stages = [each for each in yaml.safe_load(merged)["services"].values() if "build" in each]
    assert [
        (each.get("image"), each["build"]["args"], each["deploy"]["resources"]["reservations"]["devices"][0]["driver"])
        for each in stages
    ] == [(None, {"VARIANT": "cuda"}, "nvidia")] * 4
