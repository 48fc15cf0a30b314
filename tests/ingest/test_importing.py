import tracemalloc

import cv2
import numpy as np
import pytest
import scenes
from passerby.core.errors import PasserbyError
from passerby.core.log import Topic
from passerby.core.records import Cluster, Erasure
from passerby.core.settings import Settings
from passerby.ingest.dates import TimeColumn, parse_time
from passerby.ingest.imported_tracks import ImportedTracks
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
    assert parse_time(text, "here", Settings()) == NINE_O_CLOCK


@pytest.mark.parametrize(
    "text", ["09:00:00", "June 13", "46186.375", "2026-06-13 09:00 XYZ", "-5", "1e400", "26-06-13 09:00"]
)
def test_a_time_that_would_be_a_guess_is_refused(text):
    with pytest.raises(PasserbyError, match="here"):
        parse_time(text, "here", Settings())


def test_the_column_or_a_setting_settles_the_order_and_the_zone():
    assert TimeColumn([("01/06/2026", "a"), ("13/06/2026", "b")], Settings()).read("01/06/2026", "a")[0] == 1780272000
    settings = Settings(date_order="month-first", timezone="Europe/Paris")
    assert parse_time("06/01/2026 02:00", "a", settings) == 1780272000


def manifest(*times, track=17):
    return "path,camera,time,track\n" + "".join(
        f"crops/{n % 3}.jpg,door,{time},{track}\n" for n, time in enumerate(times)
    )


def test_a_number_that_a_tracker_used_again_is_another_track(imported):
    clusters = imported(manifest("2026-06-08 09:00:00", "2026-06-01 09:00:00", "2026-06-01 09:00:04"))[1].values()
    assert [(each.end - each.start, each.imported_as) for each in clusters] == [(4, "17"), (0, "17")]


def test_erased_tracks_are_not_counted_as_published(imported, log):
    log.put(Topic.ERASURES, "door", Erasure(None, "door", 0, NINE_O_CLOCK + 9))
    report = imported(CLEAN)[0]
    assert (report.clusters, report.crops, report.clusters_erased) == (1, 1, 1)


@pytest.mark.parametrize("settings", [{"timezone": "Europe/Paris"}], indirect=True)
@pytest.mark.parametrize(
    ("clocks", "start"),
    [(("01:59:58", "02:00:02"), -2), (("02:59:58", "02:00:02"), 3598), (("02:59:58", "03:00:02"), 7198)],
)
def test_a_tracks_order_settles_the_hour_that_came_twice(imported, settings, clocks, start):
    (cluster,) = imported(manifest(*(f"2026-10-25 {clock}" for clock in clocks)))[1].values()
    assert (cluster.start - 1792886400, cluster.end - cluster.start) == (start, 4)


@pytest.mark.parametrize("settings", [{"timezone": "Europe/Paris"}], indirect=True)
@pytest.mark.parametrize(
    ("time", "message"),
    [("2026-10-25 02:30:00", r"came twice.*02:30:00\+02:00 or"), ("2026-03-29 02:30:00", "skipped")],
)
def test_a_local_time_that_nothing_settles_is_refused(imported, settings, time, message):
    with pytest.raises(PasserbyError, match=f"line 2: .*{message}"):
        imported(manifest(time, time))
    with pytest.raises(PasserbyError, match="came twice"):
        imported(manifest("2026-10-25 02:01:00", "2026-10-25 02:55:00"))
    with pytest.raises(PasserbyError, match=message):
        parse_time(time, "--since", settings)


def test_a_manifests_rows_take_little_more_memory_than_the_file(tmp_path):
    lines = (f"crops/{n:09}.jpg,door,2026-06-01T09:{n // 600:02}:{n % 60:02}Z,{n // 4}\n" for n in range(10_000))
    (path := tmp_path / "long.csv").write_text("path,camera,time,track\n" + "".join(lines))
    tracemalloc.start()
    try:
        assert len(ImportedTracks(path, Settings())) == 2500
        assert tracemalloc.get_traced_memory()[1] < 4 * path.stat().st_size
    finally:
        tracemalloc.stop()
