import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.known import GeoKeyDirectoryVlr, GeoKeyEntryStruct, WktCoordinateSystemVlr
from laspy.vlrs.vlrlist import VLRList

from shapegraph import ShapegraphError
from shapegraph.io import read, read_to_label, write_labels
from shapegraph.io.readers import las
from shapegraph.io.writers import las as las_writer

SURVEY_FOOT = 1200 / 3937


def scan(point_format=7, corner=(5, 45, 0), count=9):
    data = laspy.create(point_format=point_format)
    data.header.offsets, data.header.scales = corner, (1e-6, 1e-6, 0.01)
    data.x, data.y, data.z = (np.random.default_rng(0).uniform(0, (1e-3, 1e-3, 9), (count, 3)) + corner).T
    return data


def units_of(data, folder):
    data.write(folder / "scan.las")
    return read(folder / "scan.las").map_units


@pytest.mark.parametrize("is_extended", [False, True])
@pytest.mark.parametrize(
    ("system", "units"),
    [("EPSG:2154", (1, 1, 1)), ("EPSG:2263", (SURVEY_FOOT,) * 3), ("EPSG:2154+6360", (1, 1, SURVEY_FOOT))],
)
def test_units_come_from_wkt(tmp_path, system, units, is_extended):
    data, record = scan(), WktCoordinateSystemVlr(pyproj.CRS(system).to_wkt("WKT1_GDAL"))
    if is_extended:
        data.evlrs = VLRList([record])
    else:
        data.vlrs.append(record)
    assert units_of(data, tmp_path) == pytest.approx(units)


@pytest.mark.parametrize(
    ("keys", "units"),
    [
        ({3072: 2992}, (0.3048,) * 3),
        ({3072: 32767, 2048: 4269, 3076: 9003, 4099: 9001}, (SURVEY_FOOT, SURVEY_FOOT, 1)),
        ({3072: 26910, 4096: 6360}, (1, 1, SURVEY_FOOT)),
        ({1024: 1, 2048: 4269}, None),
    ],
)
def test_units_come_from_geotiff_keys(tmp_path, keys, units):
    data, record = scan(1), GeoKeyDirectoryVlr()
    record.geo_keys = [GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
    record.geo_keys_header.number_of_keys = len(keys)
    data.vlrs.append(record)
    assert units_of(data, tmp_path) == (units and pytest.approx(units))


def test_a_degree_has_its_length_at_the_site(tmp_path):
    data, length = scan(), pyproj.Geod(ellps="WGS84").line_length
    data.header.add_crs(pyproj.CRS(4326))
    expected = 100 * length([5, 5.01], [45, 45]), 100 * length([5, 5], [45, 45.01]), 1
    assert units_of(data, tmp_path) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("text", ["", "''", "PROJCS[", pyproj.CRS(4326).to_wkt()])
def test_a_system_that_cannot_be_right_gives_no_units(tmp_path, text):
    data = scan(corner=(500_000, 4_000_000, 0))
    data.vlrs.append(WktCoordinateSystemVlr(text))
    assert units_of(data, tmp_path) is None


@pytest.mark.parametrize("point_format", [3, 7])
@pytest.mark.parametrize("kept_bytes", [0, 10**6])
def test_a_scan_read_to_be_labelled_is_copied_whole(tmp_path, monkeypatch, point_format, kept_bytes):
    monkeypatch.setattr(las, "_MOST_KEPT_BYTES", kept_bytes)
    for module in (las, las_writer):
        monkeypatch.setattr(module, "POINTS_AT_ONCE", 4)
    data, numbers = scan(point_format), np.arange(9)
    data.classification, data.withheld = [2, 7, 18, 2, 2, 2, 2, 2, 6], numbers == 3
    data.red = data.intensity = data.gps_time = 1000 * numbers
    data.return_number, data.number_of_returns = numbers % 2 + 1, numbers * 0 + 2
    data.write(source := tmp_path / "scan.laz")

    shape = read_to_label(source, ["intensity", "returns"])
    assert shape.colors is None and (shape.intensity == data.intensity).all()
    assert shape.returns[:2].tolist() == [[1, 2], [2, 2]]
    assert np.flatnonzero(shape.excluded).tolist() == [1, 2, 3]
    added = {"confidence": np.float32(numbers / 8)}
    for name in ("out.laz", "out.csv"):
        write_labels(source, tmp_path / name, numbers, shape=shape, added=added)
    written, table = (
        laspy.read(tmp_path / "out.laz"),
        np.genfromtxt(tmp_path / "out.csv", names=True, delimiter=","),
    )
    assert np.array_equal(written.classification, numbers)
    assert (written.confidence == numbers / 8).all() and (table["confidence"] == numbers / 8).all()
    for name in set(data.point_format.dimension_names) - {"classification"}:
        assert np.array_equal(written[name], data[name])


def test_a_plain_file_is_not_named_as_cloud_optimised(tmp_path):
    scan().write(tmp_path / "scan.laz")
    with pytest.raises(ShapegraphError, match="plain LAZ"):
        write_labels(tmp_path / "scan.laz", tmp_path / "out.COPC.laz", [1] * 9)


def test_labelling_a_compressed_scan_checks_its_chunks_once(tmp_path, monkeypatch):
    scan(1).write(source := tmp_path / "scan.laz")
    checks = []
    monkeypatch.setattr(las, "_check_chunks", lambda *given: checks.append(given))
    write_labels(source, tmp_path / "out.laz", np.ones(9, int), shape=read_to_label(source, ()))
    assert len(checks) == 1
