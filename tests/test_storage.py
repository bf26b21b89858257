import os
import subprocess
import sys

from shapegraph.storage import open_output

WRITER = """
import sys, pathlib
from shapegraph.storage import open_output
with open_output(pathlib.Path(sys.argv[1]), overwrite=False) as file:
    file.write(b"whole")
    print(flush=True)
    sys.stdin.read()
"""


def test_a_write_removes_what_a_killed_writer_left_and_spares_a_live_one(tmp_path):
    def started(name):
        command = [sys.executable, "-c", WRITER, tmp_path / name]
        writer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        writer.stdout.readline()
        return writer

    (tmp_path / ".mine.partial").touch()
    with started("killed.laz") as killed, started("live.laz"):
        killed.kill()
        killed.wait()
        assert len(list(tmp_path.iterdir())) == 3
        with open_output(tmp_path / "next.csv", overwrite=False):
            pass
        killed.stdin.close()
    assert sorted(path.name for path in tmp_path.iterdir()) == [".mine.partial", "live.laz", "next.csv"]
    assert (tmp_path / "live.laz").read_bytes() == b"whole"


def test_a_large_folder_is_listed_now_and_then(tmp_path, monkeypatch):
    for number in range(1000):
        (tmp_path / f"{number}.seg").touch()
    listings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listings.append(folder) or listdir(folder))
    for _ in range(30):
        with open_output(tmp_path / "0.seg", overwrite=True):
            pass
    assert len(listings) == 3
