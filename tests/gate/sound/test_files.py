import io
import struct
import subprocess
import sys

import av
import numpy as np
import pytest
import soundfile

from gate.model.errors import InputError
from gate.sound.files import AudioFile, read_audio

RATE = 48000
SWEEP = (12000 * np.sin(2 * np.pi * 150 * (1 + np.arange(2 * RATE) / RATE) ** 2)).astype(np.int16)


def saved(samples=SWEEP, format="WAV", **settings):
    file = io.BytesIO()
    soundfile.write(file, samples / 32768, RATE, format=format, **settings)
    return file.getvalue()


def encoded(container, codec, **options):
    file = io.BytesIO()
    with av.open(file, "w", format=container, options=options) as out:
        stream = out.add_stream(codec, rate=RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(SWEEP[None], "s16", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        out.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


@pytest.fixture
def file_of(tmp_path):
    def write(data, name="audio.raw"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def likeness(samples):
    """The correlation with the sweep, at whatever delay the codec added."""
    size = 1 << 18
    products = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(SWEEP, size).conj())
    return products.max() / np.linalg.norm(samples.astype(float)) / np.linalg.norm(SWEEP.astype(float))


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"]
)
@pytest.mark.parametrize("layout", [("WAV", "LITTLE"), ("WAV", "BIG"), ("WAVEX", "FILE"), ("RF64", "FILE")])
def test_every_wav_encoding_keeps_its_level(file_of, layout, subtype):
    samples, rate = read_audio(file_of(saved(format=layout[0], endian=layout[1], subtype=subtype)))
    assert (rate, samples.dtype) == (RATE, np.int16)
    assert np.abs(samples - SWEEP).max() <= 300


@pytest.mark.parametrize(
    "make",
    [
        lambda: saved(format="FLAC"),
        lambda: saved(format="OGG"),
        lambda: encoded("ogg", "libopus"),
        lambda: encoded("mp3", "libmp3lame"),
        lambda: encoded("mp3", "libmp3lame", write_xing="0", id3v2_version="0"),
        lambda: encoded("ipod", "aac"),
        lambda: encoded("webm", "libopus"),
        lambda: encoded("webm", "libopus", live="1"),
    ],
    ids=["flac", "vorbis", "opus", "mp3", "bare mp3", "m4a", "webm", "streamed webm"],
)
def test_a_format_is_known_by_its_content(file_of, make, capfd):
    samples, rate = read_audio(file_of(make(), "misnamed.wav"))
    assert rate == RATE
    assert len(samples) == pytest.approx(len(SWEEP), abs=3000)
    assert likeness(samples) > 0.98
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("length", [0, 960, 2_000_000_000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_streamed_wav_is_read_to_its_end(file_of, length):
    data, stated = saved(), struct.pack("<I", length)
    samples, _ = read_audio(file_of(data[:4] + stated + data[8:40] + stated + data[44:]))
    assert np.array_equal(samples, SWEEP)


def test_a_streamed_flac_is_read_to_its_end(file_of):
    data = saved(format="FLAC")
    samples, _ = read_audio(file_of(data[:22] + bytes(20) + data[42:]))
    assert np.array_equal(samples, SWEEP)


@pytest.mark.parametrize("tags", [b"LIST\x0c\0\0\0INFOINAM\0\0\0\0", b"TAG" + b"x" * 125])
def test_tags_after_the_samples_are_not_played(file_of, tags):
    assert np.array_equal(read_audio(file_of(saved() + tags))[0], SWEEP)


def test_joined_mp3_files_are_read_through(file_of):
    samples, _ = read_audio(file_of(encoded("mp3", "libmp3lame") * 2))
    assert len(samples) == pytest.approx(2 * len(SWEEP), abs=6000)


@pytest.mark.parametrize("other", [SWEEP, -SWEEP, 0 * SWEEP], ids=["same", "inverted", "silent"])
def test_mixing_neither_cancels_nor_halves(file_of, other):
    assert np.array_equal(read_audio(file_of(saved(np.c_[SWEEP, other])))[0], SWEEP)


def test_a_channel_can_be_read_alone_and_again(file_of):
    file = AudioFile(file_of(saved(np.c_[SWEEP // 2, SWEEP])))
    assert (file.rate, file.channels) == (RATE, 2)
    for _ in range(2):
        blocks = list(file.blocks(1))
        assert len(blocks) > 1
        assert np.array_equal(np.concatenate(blocks), SWEEP)
    with pytest.raises(InputError, match="no channel 2: it has channels 0 to 1"):
        file.blocks(2)


def in_tracks(container, codec, *tracks):
    """Each track is a list of (start in seconds, samples)."""
    file = io.BytesIO()
    with av.open(file, "w", format=container) as out:
        streams = [out.add_stream(codec, rate=RATE, layout="mono") for _ in tracks]
        for stream, pieces in zip(streams, tracks, strict=True):
            for start_s, samples in pieces:
                frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
                frame.sample_rate, frame.pts = RATE, round(start_s * RATE)
                out.mux(stream.encode(frame))
            out.mux(stream.encode(None))
    return file.getvalue()


@pytest.mark.parametrize("form", [("mp4", "aac"), ("ogg", "libopus")], ids="-".join)
def test_tracks_are_channels(file_of, form):
    file = AudioFile(file_of(in_tracks(*form, [(0, 0 * SWEEP)], [(0, SWEEP)])))
    assert (file.tracks, file.channels) == ([1, 1], 2)
    assert np.abs(np.concatenate(list(file.blocks(0)))).max() < 10
    assert likeness(np.concatenate(list(file.blocks(1)))) > 0.98


def test_a_track_that_starts_late_or_skips_its_silences_keeps_its_times(file_of):
    file = AudioFile(file_of(in_tracks("matroska", "pcm_s16le", [(0, SWEEP)], [(1, SWEEP), (5, SWEEP)])))
    silence = np.zeros(RATE, np.int16)
    assert np.array_equal(
        np.concatenate(list(file.blocks(1))), np.r_[silence, SWEEP, silence, silence, SWEEP]
    )


@pytest.mark.parametrize(
    ("name", "format", "subtype"),
    [
        ("a.wav", "WAV", "GSM610"),
        ("a.gsm", "RAW", "GSM610"),
        ("a.ULAW", "RAW", "ULAW"),
        ("a.sln", "RAW", "PCM_16"),
    ],
)
def test_what_a_phone_system_saves_is_read(tmp_path, name, format, subtype):
    soundfile.write(tmp_path / name, SWEEP, 8000, subtype, format=format)
    samples, rate = read_audio(tmp_path / name)
    assert rate == 8000
    assert likeness(samples) > 0.95


def test_the_pauses_of_an_amr_file_keep_their_length(file_of):
    speech, comfort_noise, no_data = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5), b"\x7c"
    data = b"#!AMR\n" + no_data + speech * 10 + comfort_noise + no_data * 7 + speech * 10 + comfort_noise
    samples, rate = read_audio(file_of(data))
    assert len(samples) / rate == pytest.approx(30 * 0.02)


def test_a_file_whose_end_is_missing_can_be_read_as_far_as_it_goes(file_of):
    data = saved(format="FLAC")
    file = AudioFile(file_of(data[: len(data) * 9 // 10]), allow_cut=True)
    samples = np.concatenate(list(file.blocks()))
    assert file.is_cut
    assert len(samples) > 0.8 * len(SWEEP)
    assert np.array_equal(samples, SWEEP[: len(samples)])


def test_damage_in_the_middle_is_not_taken_for_the_end(file_of):
    data = saved(np.tile(SWEEP, 4), format="FLAC")
    with pytest.raises(InputError, match="is damaged"):
        list(AudioFile(file_of(data[:9000] + bytes(500) + data[9500:]), allow_cut=True).blocks())


def test_wild_floats_are_clipped(file_of):
    samples, _ = read_audio(file_of(saved(np.array([np.nan, np.inf, -1e9, 16384]), subtype="FLOAT")))
    assert samples.tolist() == [0, 32767, -32768, 16384]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"Hello, this is not audio.\n" * 50, "is not audio"),
        (b"\xff\xd8\xff\xe0" + bytes(500), "is not audio"),
        (saved()[:44], "no audio"),
        (saved()[:20], "is not audio"),
        (saved(format="FLAC")[:9000] + bytes(9000), "is damaged"),
        (saved(format="FLAC")[:9000], "its end is missing"),
    ],
    ids=["empty", "text", "picture", "header only", "torn header", "damaged", "cut"],
)
def test_a_bad_file_is_named_with_its_cause(file_of, data, cause):
    with pytest.raises(InputError, match=rf"line\.wav .*{cause}"):
        read_audio(file_of(data, "line.wav"))


def test_a_missing_file_and_a_folder_are_told_apart(tmp_path):
    with pytest.raises(InputError, match=r"gone\.wav does not exist"):
        read_audio(tmp_path / "gone.wav")
    with pytest.raises(InputError, match="is a folder"):
        read_audio(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile real.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nreal.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_is_not_followed(file_of, monkeypatch, name, text):
    monkeypatch.chdir(file_of(encoded("mp3", "libmp3lame"), "real.mp3").parent)
    with pytest.raises(InputError, match="is not audio"):
        read_audio(file_of(text.encode(), name))


def test_heavy_modules_stay_out_of_checking_a_wav(file_of):
    program = (
        "import sys, pathlib, gate.sound.files as files, gate.sound as sound, gate.config.synthesis\n"
        "file = files.AudioFile(pathlib.Path(sys.argv[1]))\n"
        "sound.examine([sound.Clip(file.rate, lambda: file.blocks(None))])\n"
        "print(sorted({'av', 'scipy', 'onnxruntime'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, file_of(saved())], text=True) == "[]\n"
