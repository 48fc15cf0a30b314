"""Real footage, in the forms that cameras give it, with the real detector."""

import subprocess

import pytest
from passerby.core.log import open_log
from passerby.core.settings import Settings
from recorders import run
from servers import require


@pytest.fixture(scope="module")
def ingested(shared, tmp_path_factory):
    require("ffmpeg")
    folder = tmp_path_factory.mktemp("awkward")
    subprocess.run(["bash", shared / "tools/awkward_videos.sh", folder], check=True)

    def ingested(name, **options):
        settings = Settings(data=tmp_path_factory.mktemp("data"), models=shared / "models", **options)
        with open_log(settings) as log:
            return run(log, settings, folder / name)

    return ingested


@pytest.fixture(scope="module")
def base_seconds(ingested):
    report, clusters = ingested("base.mp4")
    assert report.warnings == []
    return sum(each.end - each.start for each in clusters)


@pytest.mark.parametrize(
    ("name", "options", "turn"),
    [
        ("one-a-second.mp4", {}, 0),
        ("sideways.mp4", {}, 270),
        ("small-in-4k.mp4", {}, 0),
        ("ceiling.mp4", {"fisheye": True}, 180),
    ],
)
def test_most_of_the_people_are_found_upright(ingested, base_seconds, name, options, turn):
    clusters = ingested(name, **options)[1]
    assert sum(each.end - each.start for each in clusters) > 0.7 * base_seconds
    assert {each.view.rotate for each in clusters} == {turn}


def test_a_fisheye_is_told_its_setting(ingested):
    assert "fisheye=true" in ingested("ceiling.mp4")[0].warnings[0]
