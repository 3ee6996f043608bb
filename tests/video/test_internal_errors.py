"""A fault of ours in the decoder's process stops the command. A file's fault costs that file."""

import io
import os
import sys

import av
import pytest
from PIL import Image

import boutline
from boutline.core.messages import UnreadableVideoError
from boutline.video import isolation
from boutline.video.container import read_header
from boutline.video.frames import frame_size
from boutline.video.health import examine
from boutline.video.index import index_video
from label_files import blank_video

OURS = "fault in boutline or its installation"
BROKEN_OPEN = """
import av
def changed(*given, **named):
    raise {}("open has changed")
av.open = changed
"""
BROKEN_INSTALLATIONS = {
    "TypeError": BROKEN_OPEN.format("TypeError"),
    "ValueError": BROKEN_OPEN.format("ValueError"),
    "AttributeError": BROKEN_OPEN.format("AttributeError"),
    "ModuleNotFoundError": "import sys; sys.modules['av'] = None",
    "could not start": "import os; os._exit(3)",
}


@pytest.fixture
def video(tmp_path):
    blank_video(tmp_path / "cards/a.mp4", 0.2)
    return tmp_path / "cards/a.mp4"


@pytest.fixture
def fresh_decoders(monkeypatch):
    """No decoder comes from another test, and no broken one goes on to the next."""
    monkeypatch.setattr(isolation, "_idle_or_new", isolation._Worker)
    monkeypatch.setattr(isolation._Worker, "release", isolation._Worker.close)


@pytest.mark.parametrize(("named", "code"), BROKEN_INSTALLATIONS.items(), ids=BROKEN_INSTALLATIONS)
def test_a_broken_installation_is_not_taken_for_a_damaged_file(
    video, tmp_path, monkeypatch, fresh_decoders, named, code
):
    index = index_video(video)
    monkeypatch.setattr(isolation, "START", code + "\n" + isolation.START)
    for call in (
        lambda: read_header(video),
        lambda: frame_size(index),
        lambda: boutline.scan(video.parent, tmp_path / "recordings.csv"),
    ):
        with pytest.raises(Exception, match=OURS) as raised:
            call()
        assert not isinstance(raised.value, boutline.InputError | OSError)
        assert named in str(raised.value)
        assert f"av {av.__version__}" in str(raised.value)
    assert not (tmp_path / "recordings.csv").exists()


def test_a_python_that_is_gone_is_no_fault_of_the_drive(video, monkeypatch, fresh_decoders):
    monkeypatch.setattr(sys, "executable", str(video.parent / "python"))
    with pytest.raises(Exception, match=OURS):
        examine(video)


class Unknown:
    def __reduce__(self):
        return __import__, ("no_such_module",)


def test_what_cannot_be_sent_either_way_is_our_fault_and_spoils_no_later_answer(video):
    decoder = isolation.DecoderProcess(video)
    for call in (str, [Unknown(), bytes(2**20)]), (eval, "[bytes(2**20), lambda: 0]"):
        with pytest.raises(Exception, match=OURS):
            decoder(*call)
        assert decoder(len, "four") == 4


def test_errors_of_ffmpeg_the_drive_and_memory_are_the_files(video):
    # PyAV's own functions cannot be pickled in every version.
    no_video = exec, "import av, io; av.open(io.BytesIO(b'no video'))", {}
    for call in no_video, (os.stat, video.with_stem("b")), (bytes, 2**60):
        with pytest.raises(UnreadableVideoError, match="the decoder failed on it"):
            isolation.DecoderProcess(video)(*call)


def test_a_photograph_with_a_damaged_tag_is_read_upright(tmp_path):
    tags = Image.Exif()
    tags.update({274: 6, 271: "camera"})
    Image.new("RGB", (32, 24)).save(content := io.BytesIO(), "JPEG", exif=tags)
    # The maker's name becomes a resolution, which should be a number.
    damaged = content.getvalue().replace(b"\x01\x0f\0\x02", b"\x01\x1a\0\x02")
    assert damaged != content.getvalue()
    (tmp_path / "a.jpg").write_bytes(damaged)
    health = examine(tmp_path / "a.jpg")
    assert (health.status, health.width, health.height) == ("ok", 24, 32)
