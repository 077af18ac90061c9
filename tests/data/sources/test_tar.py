import io
import subprocess
import tarfile

import pytest

from runtime.data import DataError, Dataset

MEMBERS = {"a/0.JPG": b"image", "a/0.seg.png": b"", "a/0.cls": b"7", "b/0.jpg": b"x" * 700}
SAMPLES = [
    {"__key__": "a/0", "jpg": b"image", "seg.png": b"", "cls": b"7"},
    {"__key__": "b/0", "jpg": b"x" * 700},
]


def archive(members, mode="w", **options):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode=mode, **options) as tar:
        for name, data in members.items() if isinstance(members, dict) else members:
            (member := tarfile.TarInfo(name)).size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def of(data):
        (path := tmp_path / "a.tar").write_bytes(data)
        return list(Dataset.tar(path))

    return of


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_that_share_a_stem_are_one_sample(read, mode, format):
    others = {"README": b"", "a/._0.JPG": b"from a Mac", "__MACOSX__/0.jpg": b""}
    assert read(archive(others | MEMBERS, mode, format=format)) == SAMPLES


def test_what_the_tar_command_makes_is_read(tmp_path):
    (folder := tmp_path / ("é" * 100)).mkdir()
    for name in ("1.txt", "0.txt", "0.json"):
        (folder / name).write_text(name)
    subprocess.run(["tar", "--sort=name", "-czf", "a.tgz", folder.name], cwd=tmp_path, check=True)
    assert list(Dataset.tar(tmp_path / "a.tgz")) == [
        {"__key__": f"{folder.name}/0", "json": b"0.json", "txt": b"0.txt"},
        {"__key__": f"{folder.name}/1", "txt": b"1.txt"},
    ]


def test_archives_joined_with_cat_are_all_read(read):
    assert read(archive(MEMBERS) + archive({}) + archive({"c.txt": b""}))[2:] == [
        {"__key__": "c", "txt": b""}
    ]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (archive(MEMBERS)[:3300], "damaged or cut short"),
        (archive(MEMBERS)[:1024], "damaged or cut short"),
        (archive(MEMBERS)[:1030] + b"damage" + archive(MEMBERS)[1036:], "damaged or cut short"),
        (archive(MEMBERS, "w:gz")[:-30], "damaged or cut short"),
        (archive({"0.a": b"", "1.a": b"", "0.b": b""}), "'0.b' apart from.*--sort=name"),
        (archive([("0.a", b""), ("0.a", b"")]), "'0.a' twice"),
        (b"PAR1\x15" + bytes(600), "is a Parquet table.*Dataset.parquet"),
        (b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_never_taken_for_a_short_one(read, data, reason):
    with pytest.raises(DataError, match=rf"a\.tar'.*{reason}"):
        read(data)
