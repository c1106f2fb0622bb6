"""What millrace-bnn makes of image files, seen through a model that returns its input, against Pillow and NumPy."""

import gzip
import struct
import zlib

import numpy as np
import pytest
from bnn_runs import infer, write_mirror

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")

pytestmark = pytest.mark.filterwarnings("ignore:Palette images")

RAW = ["image.divisor=1", "image.mean=0", "image.deviation=1"]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def seen(apps, shape, *keys, **options):
    """The network's inputs as (image, row, column, channel), and the run."""
    run = infer(apps, f"models={write_mirror(apps.folder / 'mirror.onnx', *shape)}", *keys, **options)
    return run.scores.reshape(-1, *shape).transpose(0, 2, 3, 1), run


def like_torchvision(picture, short_side, height, width):
    """Resize, then CenterCrop."""
    w, h = picture.size
    w, h = (short_side, int(short_side * h / w)) if w <= h else (int(short_side * w / h), short_side)
    top, left = round((h - height) / 2), round((w - width) / 2)
    return np.atleast_3d(picture.resize((w, h), Image.BILINEAR))[top : top + height, left : left + width]


def save_png(path, width, height, depth, colour, rows, interlaced=0):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b""))


@pytest.fixture
def folder(apps):
    (apps.folder / "pictures").mkdir()
    return apps.folder / "pictures"


@pytest.mark.parametrize(("channels", "mode"), [(3, "RGB"), (1, "L")])
def test_every_kind_of_picture_gets_pillows_pixels(apps, folder, channels, mode):
    rng = np.random.default_rng(1)

    def picture(kind):
        return Image.fromarray(noise(*rng.integers(5, 150, 2), 4, seed=rng.integers(99))).convert(kind)

    for kind in ("1", "L", "LA", "RGB", "RGBA", "P"):
        picture(kind).save(folder / f"{kind}.png")
    picture("RGB").quantize(9).save(folder / "4 bits.PNG", bits=4, transparency=2)
    for kind in ("L", "RGB", "CMYK"):
        picture(kind).save(folder / f"{kind}.JPEG")
        picture(kind).save(folder / f"{kind} progressive.jpg", progressive=True, subsampling=0)
    picture("RGB").save(folder / "is a png.jpeg", format="PNG")
    picture("RGB").save(folder / "no extension", format="JPEG")
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        picture("RGB").save(folder / f"turned {orientation}.{'png' if orientation == 8 else 'jpg'}", exif=exif)
    save_png(folder / "16 bits.png", 30, 20, 16, 2, noise(20, 180))
    pixels = noise(19, 23, 3)
    passes = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    save_png(folder / "interlaced.png", 23, 19, 8, 2, [r for y, x, dy, dx in passes for r in pixels[y::dy, x::dx]], 1)
    names = sorted(file.name for file in folder.iterdir())
    for clutter in (".DS_Store", "._L.png", "Thumbs.db", "notes.txt"):
        (folder / clutter).write_bytes(b"\0\5\26\7")

    images, run = seen(apps, (channels, 21, 24), "images=pictures", "image.resize=29", "batch=5", *RAW)
    assert [row["image"] for row in run.rows] == names
    assert "notes.txt" in run.stderr and "more" not in run.stderr
    for name, image in zip(names, images):
        upright = ImageOps.exif_transpose(Image.open(folder / name)).convert("RGB").convert(mode)
        assert np.array_equal(image, like_torchvision(upright, 29, 21, 24)), name


def test_grey_of_16_bits_is_scaled_and_a_missing_end_marker_loses_nothing(apps, folder):
    deep = noise(8, 8, 2)
    save_png(folder / "a.png", 8, 8, 16, 0, deep)
    Image.fromarray(noise(8, 8)).save(folder / "b.jpg")
    (folder / "c.jpg").write_bytes((folder / "b.jpg").read_bytes()[:-2])
    images, _ = seen(apps, (1, 8, 8), "images=pictures", *RAW)
    assert np.array_equal(images[0], deep[..., :1]) and np.array_equal(images[1], images[2])


def test_an_imagenet_model_gets_imagenets_preparation_unasked(apps, folder):
    Image.fromarray(noise(375, 500, 3)).save(folder / "a.jpg")
    images, _ = seen(apps, (3, 224, 224), "images=pictures/a.jpg")
    pixels = like_torchvision(Image.open(folder / "a.jpg"), 256, 224, 224).astype(np.float32) / np.float32(255)
    assert np.array_equal(images[0], (pixels - np.float32([0.485, 0.456, 0.406])) / np.float32([0.229, 0.224, 0.225]))


def test_a_crop_of_another_size_is_scaled_to_the_model_and_flat_inputs_have_channels_first(apps, folder):
    pixels = noise(20, 30, 3)
    Image.fromarray(pixels).save(folder / "a.png")
    write_mirror(apps.folder / "flat.onnx", 3 * 4 * 4)
    keys = ["images=pictures", "image.resize=0", "image.crop=[10,12]", "image.divisor=1", "image.mean=[1,2,3]"]
    expected = np.float32(Image.fromarray(pixels[5:15, 9:21]).resize((4, 4), Image.BILINEAR)) - [1, 2, 3]
    assert np.array_equal(infer(apps, "models=flat.onnx", *keys).scores[0], expected.transpose(2, 0, 1).ravel())


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<i8", "<f2", "<f4", ">f4", ">f8"])
def test_arrays_in_any_order_hold_the_same_images(apps, dtype):
    pixels = noise(7, 5, 6, 3)
    for axes, order in [((0, 1, 2, 3), "C"), ((0, 3, 1, 2), "C"), ((0, 1, 2, 3), "F"), ((0, 3, 1, 2), "F")]:
        np.save(apps.folder / "a.npy", pixels.transpose(axes).astype(dtype, order=order))
        assert np.array_equal(seen(apps, (3, 5, 6), "images=a.npy", "batch=3", *RAW)[0], pixels)


def test_floats_are_resized_and_normalized_only_on_request(apps):
    values = np.random.default_rng(0).normal(size=(2, 9, 9)).astype(np.float32)
    np.save(apps.folder / "a.npy", values)
    assert np.array_equal(seen(apps, (1, 9, 9), "images=a.npy")[0][..., 0], values)
    small = np.array([np.asarray(Image.fromarray(image).resize((4, 4), Image.BILINEAR)) for image in values])
    images, _ = seen(apps, (1, 4, 4), "images=a.npy", "image.mean=1", "image.deviation=2")
    assert np.allclose(images[..., 0], (small - 1) / 2, rtol=0, atol=3e-7)  # two roundings of numbers below 2


def test_idx_flat_rows_and_each_form_of_labels(apps):
    pixels, labels = noise(5, 3, 3), np.array([8, 0, 3, 3, 1])
    idx = struct.pack(">4I", 0x803, 5, 3, 3) + pixels.tobytes()
    (apps.folder / "plain.gz").write_bytes(idx)
    (apps.folder / "packed").write_bytes(gzip.compress(idx))
    np.save(apps.folder / "flat.npy", np.asfortranarray(pixels.reshape(5, 9)))
    (apps.folder / "labels.idx").write_bytes(struct.pack(">2I5B", 0x801, 5, *labels))
    np.save(apps.folder / "column.npy", labels[:, None].astype(">f8"))
    np.save(apps.folder / "hot.npy", np.asfortranarray(np.eye(9)[labels]))
    np.savetxt(apps.folder / "labels.txt", labels, header="classes")
    cases = [("plain.gz", "labels.idx"), ("packed", "column.npy"), ("flat.npy", "hot.npy"), ("packed", "labels.txt")]
    for images, classes in cases:
        inputs, run = seen(apps, (1, 3, 3), f"images={images}", f"labels={classes}", "batch=2", *RAW)
        assert np.array_equal(inputs[..., 0], pixels)
        assert [int(row["label"]) for row in run.rows] == labels.tolist()


def test_subfolders_and_lists_give_labels_and_names_stay_text(apps, folder):
    names = ["=1+1/a, b.png", 'cat/deep/é "1".png', "dog/my dog 7.png"]
    for index, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True)
        Image.fromarray(255 * np.eye(4, dtype=np.uint8)[index].reshape(2, 2)).save(folder / name)
    _, run = seen(apps, (1, 2, 2), "images=pictures", ranks=2)
    assert [row["image"] for row in run.rows] == [" " + names[0], *names[1:]]
    assert run.summary["labelled"] == 0 and "classes=FILE" in run.stderr
    (folder / "eel").mkdir()
    assert seen(apps, (1, 2, 2), "images=pictures")[1].summary["correct"] == 3
    (folder / "eel").rmdir()

    (apps.folder / "classes.txt").write_text("dog Canis\nbird\ncat\n=1+1\n")
    assert [row["label"] for row in seen(apps, (1, 2, 2), "images=pictures", "classes=classes.txt")[1].rows] == [*"320"]

    lines = ["dog\\my dog 7.png\t2", "", f"{names[1]}  3 "]
    (folder / "list.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (apps.folder / "list.csv").write_text('path,label\ndog/my dog 7.png,2\n"cat/deep/é ""1"".png",3\n')
    for keys in (["images=pictures/list.txt"], ["images=pictures", "labels=list.csv"]):
        rows = seen(apps, (1, 2, 2), *keys)[1].rows
        assert [(row["prediction"], row["label"]) for row in rows] == [("2", "2"), ("1", "3")]


@pytest.mark.parametrize(("name", "options"), [("bad.jpg", {}), ("bad.jpg", {"progressive": True}), ("bad.png", {})])
def test_an_image_that_is_cut_short_is_named(apps, folder, name, options):
    for other in ("a.png", name):
        Image.fromarray(noise(40, 40, 3)).save(folder / other, **options)
    (folder / name).write_bytes((folder / name).read_bytes()[:-200])
    write_mirror(apps.folder / "m.onnx", 3, 4, 4)
    assert f"pictures/{name}: bad" in apps.run("bnn", "infer", "models=m.onnx", "images=pictures", status=2).stderr
