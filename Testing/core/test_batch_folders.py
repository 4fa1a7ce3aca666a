"""Any id gives a folder that every system accepts, and that no other id gives."""

import ntpath
from urllib.parse import unquote

import pytest
from hypothesis import given, settings, strategies

from fractmorph.batch.folders import folder_name


@pytest.mark.parametrize("name", ["007", "sub-01_T1.w", "Pintér 患者", "console", "COM10"])
def test_ordinary_ids_are_kept(name):
    assert folder_name(name) == name


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("../x", "%2E.%2Fx"),
        ("..", "%2E%2E"),
        ("C:\\x", "C%3A%5Cx"),
        ("<b>", "%3Cb%3E"),
        ("=1+1", "%3D1+1"),
        ("CON", "%43ON"),
        ("nul.txt", "%6Eul.txt"),
        ("end.", "end%2E"),
        ("Summary.CSV", "%53ummary.CSV"),
        ("%43ON", "%2543ON"),
    ],
)
def test_unsafe_ids_are_escaped(name, folder):
    assert folder_name(name) == folder


@settings(max_examples=300)
@given(strategies.text('aé患 .%2F/\\:*?"<>|\n\0', min_size=1, max_size=30))
def test_a_folder_is_one_name_and_gives_its_id_back(name):
    folder = folder_name(name)
    assert unquote(folder) == name
    assert ntpath.basename(folder) == folder == folder.rstrip(". ")
    assert not set(folder) & set(':*?"<>|\n\0')


def test_long_ids_are_cut_and_stay_apart():
    a, b = (folder_name("患" * 200 + end) for end in "ab")
    assert a != b
    assert len(a.encode()) <= 100
