import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as tv

from seqdraw import api
from seqdraw.data.augment import centre_crop, crop_box, crop_flip_rotate
from seqdraw.data.decode import decode
from seqdraw.data.loaders import Loader, Pipeline, augmentation_keys
from seqdraw.data.readers import read_demo, read_folder
from seqdraw.data.rendering import Rendering, to_rgb
from seqdraw.data.survey import with_rendering
from seqdraw.errors import UserError
from seqdraw.streams import stream
from tests.data import trees
from tests.data.test_leaks import CLASSIFY, SMALL
from tests.running import only_run, planned, task_of, train

RED = Image.new("RGB", (12, 8), (200, 30, 40))
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("image", "options", "colour"),
    [
        (Image.new("L", (12, 8), 90), {"format": "JPEG"}, (90, 90, 90)),
        (RED.convert("CMYK"), {"format": "JPEG"}, (200, 30, 40)),
        (RED.quantize(), {"format": "PNG", "transparency": b"\x80"}, (200, 30, 40)),
        (RED.convert("RGBA"), {"format": "PNG"}, (200, 30, 40)),
        (Image.new("LA", (12, 8), (90, 255)), {"format": "PNG"}, (90, 90, 90)),
        (Image.fromarray(np.full((8, 12), 90 * 257, np.uint16)), {"format": "PNG"}, (90, 90, 90)),
        (RED, {"format": "JPEG", "exif": b"Exif\0\0II*\0\x08\0\0\0\xff\xffbroken"}, (200, 30, 40)),
    ],
)
def test_any_image_named_jpeg_decodes_to_rgb_without_a_warning(tmp_path, image, options, colour):
    image.save(tmp_path / "a.JPEG", **options)
    for upright in (False, True):
        np.testing.assert_allclose(decode(tmp_path / "a.JPEG", upright), np.full((8, 12, 3), colour), atol=3)


def test_a_photo_is_turned_as_its_tag_says(tmp_path):
    (exif := Image.Exif())[0x0112] = 6
    RED.save(tmp_path / "a.jpg", exif=exif)
    assert (decode(tmp_path / "a.jpg").size, decode(tmp_path / "a.jpg", upright=True).size) == ((12, 8), (8, 12))


def test_batched_augmentation_is_torchvisions_crop_flip_and_rotation(device):
    images, uniforms = torch.randint(1, 256, (40, 32, 32, 3), dtype=torch.uint8), torch.rand(40, 4)
    order = torch.randperm(40)
    ours = crop_flip_rotate(images.to(device), order.to(device), uniforms.to(device), 4, 15).cpu()
    for got, image, (x, y, flip, turn) in zip(ours, images[order], uniforms.tolist(), strict=True):
        expected = tv.crop(tv.pad(image.permute(2, 0, 1), [4]), int(9 * y), int(9 * x), 32, 32)
        expected = tv.rotate(expected.flip(2) if flip < 0.5 else expected, 30 * turn - 15)
        assert (got.permute(2, 0, 1) != expected).any(0).sum() <= 2  # A pixel on an edge may round either way.


@pytest.mark.parametrize("size", [(500, 375), (600, 40)])
def test_crop_boxes_are_distributed_as_torchvisions(size):
    ours = np.array([crop_box(*size, random.Random(seed)) for seed in range(1500)])
    peer = [v2.RandomResizedCrop(8).make_params([Image.new("1", size)]) for _ in range(1500)]
    boxes = np.array([(p["left"], p["top"], p["left"] + p["width"], p["top"] + p["height"]) for p in peer])
    assert min(ks_2samp(ours[:, side], boxes[:, side]).pvalue for side in range(4)) > 1e-3


@pytest.mark.parametrize(("square", "size"), [(True, [256, 256]), (False, 256)])
def test_test_images_are_torchvisions(tmp_path, square, size):
    image = decode(trees.write_image(tmp_path / "a.jpg", 0, (301, 417)))
    expected = np.asarray(tv.center_crop(tv.resize(image, size), 224))
    assert np.abs(centre_crop(image, 224, square).numpy().astype(int) - expected).max() <= 1


def test_resident_images_are_normalised_channels_last_and_each_augmented_differently(tmp_path):
    split = read_demo(tmp_path, tmp_path).test
    loader, batches = Loader(split, Pipeline(32, MEAN, STD)), [np.full(16, 25)]
    ((images, labels),) = loader.batches(batches)
    expected = tv.normalize(tv.to_image(split.images[25]) / 255, MEAN, STD)
    torch.testing.assert_close(images[3], expected)
    assert labels.tolist() == [2] * 16 and images.is_contiguous(memory_format=torch.channels_last)
    ((augmented, _),) = loader.batches(batches, augmentation_keys(batches, stream(0)))
    assert len(augmented.flatten(1).unique(dim=0)) == 16


def test_batches_do_not_depend_on_the_workers(tmp_path, device):
    split = read_folder(trees.class_tree(tmp_path, "abc"), tmp_path).train
    batches = np.array_split(np.arange(len(split)), 4)
    keys = augmentation_keys(batches, stream(0))
    alone, parallel = (
        list(Loader(split, Pipeline(16, MEAN, STD, False, device, n)).batches(batches, keys)) for n in (0, 2)
    )
    torch.testing.assert_close(alone, parallel, rtol=0, atol=0)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_truncated_image_is_named_in_one_line(tmp_path, workers):
    split = read_folder(trees.class_tree(tmp_path, "ab"), tmp_path).train
    (file := split.images.path(5)).write_bytes(file.read_bytes()[:-200])
    with pytest.raises(UserError, match=f"^Cannot read the image {file}.*$"):
        list(Loader(split, Pipeline(16, MEAN, STD, workers=workers)).batches([np.arange(4), np.arange(4, 8)]))


@pytest.mark.parametrize(
    ("dtype", "stored", "expected", "said"),
    [
        ("uint16", (1030, 1270), (64, 79), "0 to 4,096"),
        ("uint16", (256, 51400), (1, 200), "0 to 65,536"),
        ("int32", (10, 200), (10, 200), "0 to 256"),
        ("int32", (-1000, 3_000_000), (0, 255), "-1,000 to 3e+06"),
        ("float32", (0.1, 0.4), (25, 102), "0 to 1"),
        ("float32", (1e-6, 3e-6), (0, 255), "1e-06 to 3e-06"),
        ("float32", (np.nan, 0.5), (0, 128), "0 to 1"),
    ],
)
def test_deep_tiffs_keep_their_contrast_and_the_scale_is_said(tmp_path, cache, dtype, stored, expected, said):
    for path in (tmp_path / name / f"{number}.tif" for name in "ab" for number in range(2)):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(np.array([stored], dtype)).save(path)
    assert np.asarray(decode(path)).tolist() == [[[value] * 3 for value in expected]]
    data = with_rendering(read_folder(tmp_path, cache), cache)
    assert np.array_equal(decode(path, rendering=data.rendering), decode(path)) and f"from {said}:" in data.summary()


def test_deep_images_share_one_scale_in_training_and_in_the_stored_model(tmp_path):
    for name, value in (("dark", 3000), ("bright", 48000)):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(6):
            Image.fromarray(np.full((8, 8), value + number, np.uint16)).save(
                tmp_path / "photos" / name / f"{number}.png"
            )
    command = ["dataset=folder", f"data_dir={tmp_path / 'photos'}", *SMALL, *CLASSIFY, "augment=none"]
    images, labels = next(task_of(*planned(*command)).train.in_order(100))
    assert train(tmp_path / "runs", *command) == 0
    model = api.load(only_run(tmp_path / "runs"))
    for label, (name, value) in enumerate([("bright", 48000), ("dark", 3000)]):
        expected = (value // 256 / 255 - 0.485) / 0.229
        assert images[labels == label, 0].unique().tolist() == pytest.approx([expected], abs=1e-5)
        prepared = model.preprocess(Image.open(tmp_path / "photos" / name / "0.png"))
        assert prepared[0].unique().tolist() == pytest.approx([expected], abs=1e-5)
    Image.fromarray(np.ones((8, 8), np.float32)).save(tmp_path / "photos" / "dark" / "float.tif")
    assert train(tmp_path / "runs", *command) == 1


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_a_drawing_on_a_transparent_ground_stays_visible(mode, ink, ground):
    drawing = Image.fromarray(np.array([[[ink] * 3 + [255], [ink] * 3 + [0]]], np.uint8)).convert(mode)
    assert np.asarray(to_rgb(drawing, rendering=Rendering())).tolist() == [[[ink] * 3, [ground] * 3]]


def test_only_real_transparency_changes_the_name_of_the_data(tmp_path, cache):
    root = trees.class_tree(tmp_path, "ab")
    for alpha, is_changed in ((255, False), (0, True)):
        Image.new("RGBA", (4, 4), (9, 9, 9, alpha)).save(root / "a" / "drawing.png")
        assert bool(with_rendering(read_folder(root, cache), cache).rendering_name) == is_changed


@pytest.mark.parametrize("shape", [(3, 200), (201, 4)])
def test_a_strip_is_cropped_as_if_it_had_been_enlarged_first(tmp_path, shape):
    image = decode(trees.write_image(tmp_path / "a.jpg", 0, shape))
    expected = np.asarray(tv.center_crop(tv.resize(image, 32), 28))
    assert np.abs(centre_crop(image, 28, False).numpy().astype(int) - expected).max() <= 1


def test_a_very_long_strip_is_never_enlarged_whole(monkeypatch):
    monkeypatch.setattr("seqdraw.data.augment._resized", None)
    assert centre_crop(RED.resize((50_000, 2)), 224, False).flatten(0, 1).unique(dim=0).tolist() == [[200, 30, 40]]


@pytest.mark.integration
def test_a_program_that_leaves_a_loader_open_still_exits(tmp_path):
    code = f"""
from pathlib import Path
from seqdraw.data.loaders import Loader, Pipeline
from seqdraw.data.readers import read_folder
data = read_folder(Path({str(trees.class_tree(tmp_path / "data", "ab"))!r}), Path({str(tmp_path)!r}))
loader = Loader(data.train, Pipeline(8, [0] * 3, [1] * 3, workers=2))
print(sum(len(labels) for _, labels in loader.in_order(4)) == len(data.train))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=120) == "True\n"
