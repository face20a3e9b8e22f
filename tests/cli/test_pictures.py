"""`sard run` reads and resizes a picture as Pillow does."""

import io
import struct
import subprocess
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
import tifffile
from model_files import from_text
from PIL import Image, ImageOps
from sard_command import sard


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, np.iinfo(dtype).max + 1, shape, dtype)


RGBA = Image.fromarray(noise(19, 37, 4))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echo(type):
    onnx.save(from_text(f"g ({type} x) => ({type} x) {{}}"), "m.onnx")
    return "m.onnx"


def read(content, type="uint8[h,w,3]", *arguments):
    Path("picture").write_bytes(content)
    sard("run", echo(type), "-i", "picture", "-o", "x.npy", *arguments)
    return np.load("x.npy")


def refusal(content, *arguments):
    Path("picture").write_bytes(content)
    return sard("run", echo("uint8[h,w,3]"), "-i", "picture", *arguments, status=1)


def saved(image, format, **options):
    image.save(buffer := io.BytesIO(), format, **options)
    return buffer.getvalue()


def tiff(samples, **options):
    tifffile.imwrite(buffer := io.BytesIO(), samples, **options)
    return buffer.getvalue()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, bits, colours, rows, interlaced=0):
    header = struct.pack(">IIBBBBB", width, height, bits, colours, 0, 0, interlaced)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def bmp(width, height, bits, compression, table, pixels, header_size=40):
    header = struct.pack("<IiiHHI20x", header_size, width, height, 1, bits, compression)
    return b"BM" + struct.pack("<8xI", 54 + len(table)) + header + table + pixels


def shown(content):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


def assert_as_pillow(content):
    np.testing.assert_allclose(read(content), shown(content).astype(int), atol=1)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        ("PNG", "L", {"transparency": 7}),
        *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"subsampling": 1, "restart_marker_rows": 1}),
        ("MPO", "RGB", {"save_all": True, "append_images": [RGBA.convert("L")]}),
        *(("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGBA", {"save_all": True, "append_images": [RGBA.rotate(180)]}),
        *(("TIFF", mode, {}) for mode in ("1", "L", "LA", "RGB", "RGBA", "CMYK")),
        *(("TIFF", "RGB", {"compression": c}) for c in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")),
        ("TIFF", "YCbCr", {"compression": "jpeg"}),
        ("TIFF", "P", {"compression": "packbits"}),
        ("TIFF", "1", {"compression": "group4"}),
        ("TIFF", "RGB", {"big_tiff": True, "save_all": True, "append_images": [RGBA]}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value),
)
def test_formats(format, mode, options):
    assert_as_pillow(saved(RGBA.convert(mode), format, **options))


def test_an_interlaced_png():
    pixels = noise(19, 37)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
    rows = [
        row for y, x, down, right in [*passes, (1, 0, 2, 1)] for row in pixels[y::down, x::right]
    ]
    np.testing.assert_array_equal(read(png(37, 19, 8, 0, rows, 1), "uint8[h,w,1]")[..., 0], pixels)


def test_the_forms_of_bmp():
    palette = noise(256, 4).tobytes()
    assert_as_pillow(bmp(5, -3, 4, 0, palette[:64], noise(3, 4).tobytes()))
    assert_as_pillow(bmp(4, 3, 16, 0, b"", noise(3, 8).tobytes()))
    assert_as_pillow(bmp(4, 3, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), noise(24).tobytes()))
    masks = struct.pack("<4I68x", 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    assert_as_pillow(bmp(4, 3, 32, 3, masks, noise(48).tobytes(), header_size=124))
    runs = bytes([2, 9, 0, 3, 1, 2, 3, 0, 0, 0, 5, 200, 0, 0, 0, 1])
    assert_as_pillow(bmp(5, 2, 8, 1, palette, runs))
    runs = bytes([3, 0x12, 0, 3, 0x34, 0x50, 0, 0, 0, 2, 2, 0, 4, 0x67, 0, 1])
    colours = noise(256, 4)[[[0, 0, 6, 7, 6, 7], [1, 2, 1, 3, 4, 5]], 2::-1]
    np.testing.assert_array_equal(read(bmp(6, 2, 4, 2, palette[:64], runs)), colours)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bits_are_kept(channels):
    samples = noise(19, 37, channels, dtype=np.uint16)
    colours = 1 if channels < 3 else 3
    alpha = samples[..., colours:] / 65535 if channels > colours else 1
    want = samples[..., :colours] / 65535 * alpha + 1 - alpha
    options = {"photometric": "rgb" if colours == 3 else "minisblack"}
    options["extrasamples"] = ["unassalpha"] * (channels - colours)
    planes = np.moveaxis(samples, 2, 0).squeeze()
    for content in (
        png(37, 19, 16, [0, 4, 2, 6][channels - 1], samples.astype(">u2")),
        tiff(samples.squeeze(), byteorder=">", rowsperstrip=4, **options),
        tiff(planes, planarconfig="separate", tile=(16, 16), compression="zlib", **options),
    ):
        np.testing.assert_allclose(read(content, f"float[h,w,{colours}]"), want, atol=1e-6)


def test_white_follows_the_types_of_the_picture_and_the_input():
    samples = noise(4, 5, dtype=np.uint16)
    content = saved(Image.fromarray(samples), "PNG")
    np.testing.assert_array_equal(read(content, "uint16[1,h,w]")[0], samples)
    np.testing.assert_array_equal(read(content, "uint8[1,h,w]")[0], np.round(samples / 257))
    floats = np.float32(samples / 1000)
    np.testing.assert_array_equal(read(tiff(floats), "float[1,h,w]")[0], floats)
    negative = read(tiff(samples, photometric="miniswhite"), "uint16[1,h,w]")
    np.testing.assert_array_equal(negative[0], 65535 - samples)


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x10F], tags[0x112] = "a camera", orientation
    return tags


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_photo_is_set_upright(format, orientation):
    assert_as_pillow(
        saved(RGBA.convert("RGB"), format, exif=exif(orientation, "<>"[orientation % 2]))
    )


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["RGB", "1"])
def test_a_tiff_is_set_upright(mode, orientation):
    image = RGBA.convert(mode)
    got = read(saved(image, "TIFF", tiffinfo={0x112: orientation}))
    np.testing.assert_array_equal(got, shown(saved(image, "PNG", exif=exif(orientation))))


def test_exif_may_come_late_or_be_damaged():
    tags, image = exif(6).tobytes(), RGBA.convert("RGB")

    def segment(marker, data):
        return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data

    jpeg = saved(image, "JPEG")
    turned = np.rot90(read(jpeg), -1)
    before = segment(0xE1, b"other") + segment(0xFE, bytes(60000)) * 3
    late = jpeg[:2] + before + segment(0xE1, tags) + jpeg[2:]
    np.testing.assert_array_equal(read(late), turned)
    for size in (6, 10, 14, 20):
        assert read(jpeg[:2] + segment(0xE1, tags[:size]) + jpeg[2:]).shape == (19, 37, 3)
    plain = saved(image, "PNG")
    lines = tags.hex("\n", -36)
    text = zlib.compress(f"\nexif\n{len(tags):8}\n{lines}\n".encode())
    for late in (chunk(b"eXIf", tags[6:]), chunk(b"zTXt", b"Raw profile type exif\0\0" + text)):
        np.testing.assert_array_equal(read(plain[:-12] + late + plain[-12:]), np.rot90(image, -1))


@pytest.mark.parametrize(("side", "crop"), [(7, 4), (16, 16), (25, 22)])
def test_300_sizes_are_resized_and_cropped_as_torchvision_does(side, crop):
    rng, expected = np.random.default_rng(side), {}
    Path("in").mkdir()
    for index, scale in enumerate(np.geomspace(1 / 20, 5, 100)):
        shorter = round(side / scale)
        size = rng.permutation([shorter, round(shorter * rng.uniform(1, 2))]).tolist()
        image = Image.fromarray(noise(*size))
        image.save(f"in/{index}.png", compress_level=0)
        resized = image.resize([int(side * n / shorter) for n in image.size], Image.BILINEAR)
        left, top = (round((n - crop) / 2) for n in resized.size)
        expected[index] = np.array(resized, int)[top : top + crop, left : left + crop]
    sard("run", echo(f"uint8[1,{crop},{crop}]"), "-i", "in", "-o", "out", "--resize", side)
    for index, want in expected.items():
        np.testing.assert_allclose(np.load(f"out/{index}.png.npz")["x"][0], want, atol=1)


@pytest.mark.parametrize("size", [(1, 1), (37, 5), (90, 7), (11, 80)])
def test_a_picture_is_stretched_to_the_input(size):
    image = RGBA.convert("RGB")
    got = read(saved(image, "PNG"), f"uint8[1,3,{size[1]},{size[0]}]")[0].transpose(1, 2, 0)
    np.testing.assert_allclose(got, np.array(image.resize(size, Image.BILINEAR), int), atol=1)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "BMP", "WEBP", "TIFF"])
def test_a_damaged_file_is_refused_or_read_but_never_crashes(format):
    content = saved(RGBA.convert("RGB"), format, exif=exif(6))
    for share in (0.1, 0.5, 0.9):
        assert "truncated or damaged" in refusal(content[: int(share * len(content))])
    rng = np.random.default_rng(0)
    Path("in").mkdir()
    for index in range(200):
        changed = np.frombuffer(content, np.uint8).copy()
        changed[rng.integers(4, 250, 2)] = rng.integers(0, 256, 2)
        Path(f"in/{index}.png").write_bytes(changed.tobytes())
    Path("in/whole.png").write_bytes(content)
    command = ["sard", "run", "m.onnx", "-i", "in", "--skip-bad", "--max-memory", "1MB"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "whole.png" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved(RGBA, "GIF"), "is a GIF"),
        (b"\0\0\0\x18ftypheic", "is HEIC"),
        (tiff(noise(4, 5), compression="lzma"), "compression LZMA"),
        (tiff(noise(4, 5).astype(np.int16)), "signed numbers"),
        (tiff(noise(4, 5, 6), photometric="minisblack", planarconfig="contig"), "6 bands"),
        (tiff(noise(4, 5).astype(np.float64)), "64-bit samples"),
        (bmp(4, 3, 0, 5, b"", b""), "compression 5"),
        (bmp(0, 3, 24, 0, b"", b""), "0 x 3 pixels"),
        (png(60000, 60000, 8, 0, []), "60000 x 60000 pixels needs too much memory"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_named(content, message):
    assert message in refusal(content)
