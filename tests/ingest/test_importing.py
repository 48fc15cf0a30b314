import cv2
import numpy as np
import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic
from passerby.core.records import Cluster
from passerby.core.settings import Settings
from passerby.ingest.dates import parse_times
from passerby.ingest.importing import import_manifest

CLEAN = """path,camera,time,track
crops/0.jpg,door,2026-06-13T09:00:00Z,1
crops/1.jpg,door,2026-06-13T09:00:01Z,1
crops/2.jpg,hall,2026-06-13T09:00:00Z,1
"""
NINE_O_CLOCK = 1781341200


@pytest.fixture
def imported(log, settings, tmp_path):
    (tmp_path / "crops").mkdir()
    for number in range(3):
        cv2.imwrite(tmp_path / f"crops/{number}.jpg", scenes.photo(number, 0))

    def run(text):
        (tmp_path / "list.csv").write_bytes(text.encode())
        report = import_manifest(tmp_path / "list.csv", log, settings)
        return report, log.table(Topic.CLUSTERS, Cluster)

    return run


def test_every_track_is_kept_with_its_pictures_untouched(imported, tmp_path):
    hall, door = imported(CLEAN)[1].values()
    assert (hall.camera, len(hall.crops), door.start, door.end) == ("hall", 1, NINE_O_CLOCK, NINE_O_CLOCK + 1)
    assert door.crops[1].jpeg == (tmp_path / "crops/1.jpg").read_bytes()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "".join('"' + line.replace(",", '";"') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("path,camera,time,track", "Path,CAMERA,Time ,Track,Notes"),
        "Exported crops\n\n" + CLEAN.replace("1\n", "1\n,,,\n\n"),
        CLEAN.replace("crops/", "crops\\"),
        CLEAN.replace("2026-06-13T", "13/06/2026 ").replace("Z", ""),
        CLEAN + CLEAN,
    ],
)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(imported, saved):
    report, clusters = imported(saved)
    assert (report.clusters, report.crops) == (2, 3)
    assert imported(CLEAN)[1] == clusters


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "no header"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.replace("00Z,1", '00Z,"1', 1), "Check its quotes"),
        (CLEAN.replace(",hall,", ",DOOR,"), "line 4: 'DOOR' may be"),
        (CLEAN.replace("01Z,1", "01Z,-1"), "line 3: '-1' stands for no track"),
        (CLEAN.replace(",hall,", ",,"), "line 4 has no camera"),
        (CLEAN.replace(",hall,", ",hall,east,"), "line 4 has more cells"),
        (CLEAN.replace("2026-06-13T09:00:01Z", "soon"), "line 3: 'soon' is not a date"),
        (CLEAN.replace("2026-06-13T", "01/06/2026 "), "line 2: 01/06/2026 does not show"),
    ],
)
def test_a_bad_manifest_is_refused_before_anything_is_published(imported, log, saved, message):
    with pytest.raises(PasserbyError, match=message):
        imported(saved)
    assert not log.count_by_camera(Topic.CLUSTERS)


def test_a_bad_picture_costs_only_its_track_until_it_is_mended(imported, tmp_path):
    whole = (path := tmp_path / "crops/1.jpg").read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    report, clusters = imported(CLEAN)
    assert ("line 3" in report.failures[0], len(clusters)) == (True, 1)
    path.write_bytes(whole)
    assert len(imported(CLEAN)[1]) == 2


def test_a_very_long_track_is_thinned_to_fit_one_message(imported, tmp_path):
    cv2.imwrite(tmp_path / "big.png", np.random.default_rng(0).integers(0, 255, (256, 256, 3), np.uint8))
    report, clusters = imported("path,camera,time,track\n" + "".join(f"big.png,door,{n},1\n" for n in range(200)))
    (cluster,) = clusters.values()
    assert (cluster.crops[0].time, cluster.crops[-1].time, report.crops + report.crops_thinned) == (0, 199, 200)


@pytest.mark.parametrize(
    "text",
    [
        *("2026-06-13 09:00", "2026-06-13T11:00:00+02:00", "2026/06/13 09:00:00", "2026:06:13 09:00:00"),
        *("6/13/2026 9:00 AM", "13.06.26 09:00:00", "13 June 2026 09:00", "Jun 13, 2026 11:00 UTC+2"),
        *("1781341200", "1781341200000", "1781341200,0", "20260613090000", "2026-06-13 09:00:00 UTC"),
        *("202606130900", "20260613090000.0", "20260613_090000", "13.6.2026 9.00", "2026-06-13 09-00-00"),
    ],
)
def test_common_spellings_of_a_time(text):
    assert parse_times([text], ["here"], Settings()) == [NINE_O_CLOCK]


@pytest.mark.parametrize(
    "text", ["09:00:00", "June 13", "46186.375", "2026-06-13 09:00 XYZ", "-5", "1e400", "26-06-13 09:00"]
)
def test_a_time_that_would_be_a_guess_is_refused(text):
    with pytest.raises(PasserbyError, match="here"):
        parse_times([text], ["here"], Settings())


def test_the_column_or_a_setting_settles_the_order_and_the_zone():
    assert parse_times(["01/06/2026", "13/06/2026"], "ab", Settings())[0] == 1780272000
    settings = Settings(date_order="month-first", timezone="Europe/Paris")
    assert parse_times(["06/01/2026 02:00"], "a", settings) == [1780272000]
