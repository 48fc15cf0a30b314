from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from passerby.core.errors import UnclearRecordings
from passerby.ingest.recordings.path_reader import PathReader

# Each layout with the camera that it names. {end} is when the file ends, {n} counts files, and {id} differs for each.
LAYOUTS = {
    "%Y-%m-%d/%H/door/%M.%S.mp4": "door",
    "%Y-%m-%d/%H/01/%M.%S.mp4": "01",
    "%Y-%m/%d/%H/door/%M.%S.mp4": "door",
    "NVR_ch1_main_%Y%m%d%H%M%S_{end:%Y%m%d%H%M%S}.mp4": "NVR_ch1_main",
    "door/%Y-%m-%d/001/dav/%H/%H.%M.%S-{end:%H.%M.%S}[M][0@0][0].dav": "door/001/dav",
    "door/%Y-%m-%d_%H-%M-%S-000000.mp4": "door",
    "Camera1/%Y-%m-%d/%H-%M-%S.mp4": "Camera1",
    "%Y-%m-%d/door/%H%M%S.mkv": "door",
    "%Y/%m/%d/Front Door_00_%Y%m%d%H%M%S.mp4": "Front Door_00",
    "%Y-%m-%d/RecM01_%Y%m%d_%H%M%S_{end:%H%M%S}_6D28808_{id}.mp4": "RecM01",
    "door/%Y%m%d%p/door-%Y%m%d-%H%M%S-{unix}000.mp4": "door",
    "192.168.1.64_01_%Y%m%d%H%M%S000.mp4": "192.168.1.64_01",
    "%Y%m%d-%H%M%S-{end:%H%M%S}_192.168.1.11-CH2.avi": "192.168.1.11-CH2",
    "door.%Y%m%d_%H%M%SZ.mp4": "door",
    "door/%Y-%m-%d/%Y%m%dT%H%M%S.000Z.mp4": "door",
    "group/door/%Y-%m-%dT%H-%M-%S.mp4": "group/door",
    "door/%Y-%m-%dT%H_%M_%S+00_00.mp4": "door",
    "CAM1_{n}-%Y%m%d%H%M%S.mkv": "CAM1",
    "door/%Y%m%d_%H%M%S_tp000{n}.mp4": "door/tp",
    "door/%Y%m%d%H/%MM%SS_{unix}.mp4": "door",
    "door/%YY%mM%dD%HH/%MM%SS60.mp4": "door",
    "door/%Y/%m/%d/%H/%M/%S.ts": "door",
    "door/%Y/%m/%d/%H/{unix}000_120000.mkv": "door",
    "door/{unix}-{unix}.mp4": "door",
    "Front Door - %-m-%-d-%Y, %-I.%M.%S%p.mp4": "Front Door",
    "door_%d.%m.%Y_%Hh%Mm%Ss.mp4": "door",
    "door %d-%b-%Y %H-%M-%S.mp4": "door",
    "%Y-%m-%d_%H-%M-%S-left_repeater.mp4": "left_repeater",
    "%Y-%m-%d_%H-%M-%S/door.mp4": "door",
    "door/%Y%m%d/%H/%Y%m%d_%H%M%S_{id}/%Y%m%d_%H/%Y%m%d_%H%M%S_{id}.mkv": "door",
    "door/%Y%m%d/%H/%Y%m%dT%H%M%S.mp4": "door",
}


def read(names, root="/srv/rec", pattern=None, date_order=None):
    return PathReader(root, pattern, date_order, True).read([f"/srv/rec/{each}" for each in names])


@pytest.mark.parametrize("layout", LAYOUTS)
@given(st.datetimes(datetime(2015, 1, 1), datetime(2026, 12, 1), timezones=st.just(UTC)))
def test_a_layout_gives_its_camera_and_times_at_any_date(layout, first):
    times = [first.replace(microsecond=0) + timedelta(seconds=1777 * number) for number in range(8)]
    names = [
        each.strftime(
            layout.format(
                end=each + timedelta(seconds=9), n=n + 11, id=f"{7919 * n + 41001:X}", unix=int(each.timestamp())
            )
        )
        for n, each in enumerate(times)
    ]
    found = read(names, date_order="month-first" if "%-m" in layout else "day-first")
    assert [(each.camera, each.written) for each in found] == [(LAYOUTS[layout], each.timestamp()) for each in times]


@pytest.mark.parametrize("root", ["/srv/rec", "/srv/rec/door", "/srv/rec/door/2026-06-01"])
def test_the_name_does_not_depend_on_how_deep_the_folder_was_named(root):
    assert read(["door/2026-06-01/10-00-30.mp4"], root)[0].camera == "door"


def test_channels_are_not_taken_for_hours_or_counters():
    names = [f"2026-06-01/{channel:02}/20260601_01{minute}00.mp4" for channel in range(1, 9) for minute in (10, 20)]
    assert {each.camera for each in read(names)} == {f"{channel:02}" for channel in range(1, 9)}


@pytest.mark.parametrize(
    ("name", "hours"),
    [
        ("a_2026-06-01T10_00_30-0800.mp4", -8),
        ("a 2026-06-01 10.00.30 GMT+2.mp4", 2),
        ("a_20260601_100030+0530.mp4", 5.5),
        ("a-20260601-100030-1780300830.mp4", 2),
        ("a_20260601-100030-0100.mp4", None),
    ],
)
def test_a_zone_in_the_path_is_read(name, hours):
    (found,) = read([name])
    assert (found.camera, found.written, found.utc_offset) == ("a", 1780308030, hours and 3600 * hours)


@pytest.mark.parametrize(
    "name",
    [
        "c0.mp4",
        "MOT16-09/video.mp4",
        "2026-06-01/door.mp4",
        "20260601_0001.mp4",
        "00000000123000100.mp4",
        "20260231_100000.mp4",
    ],
)
def test_no_time_is_made_up(name):
    assert read([name])[0].written is None


def test_a_day_and_month_that_could_be_swapped_are_asked_about():
    with pytest.raises(UnclearRecordings, match="date_order"):
        read(["a_01-06-2026_10-05-30.mp4"])
    assert read(["a_01-06-2026_10-05-30.mp4", "a_13-06-2026_10-05-30.mp4"])[0].written == 1780308330


def test_a_pattern_covers_the_rest():
    found = read(["x/ch(1)_260601_1000.mp4", "x/notes.mp4"], pattern="*/{camera}_%y%m%d_%H%M")
    assert [(each.camera, each.written) for each in found] == [("ch(1)", 1780308000)]
    for pattern in ("%Y%m%d", "%Y%m%d%H%q", "*a*b*c*d*e*f*g%s"):
        with pytest.raises(UnclearRecordings, match="path_pattern"):
            read([], pattern=pattern)


@given(st.text("0123456789-_./ TZMS+aJun", max_size=60))
def test_any_path_is_read_or_refused_in_words(name):
    (found,) = read([f"{name}.mp4"], date_order="day-first")
    assert found.written is None or found.camera
