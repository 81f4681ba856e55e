"""On real images. These skip without them."""

import signal

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from torchvision import transforms

from seqdraw.data.disk.archives import unpacked
from seqdraw.data.loaders import Loader, Pipeline
from seqdraw.data.readers import read_cifar100, read_cub, read_imagenet
from tests.data.trees import contents, other_imagenet_layout
from tests.engine.test_runs import send
from tests.running import assert_same_ending, checkpoint_of, only_run, planned, result_of, task_of, train

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def imagenet(real_data, tmp_path_factory):
    """The sample has one image a class, which serves as the training set too."""
    root = unpacked(real_data / "imagenet" / "val_sample.tgz", tmp_path_factory.mktemp("sample"))
    (root / "train").symlink_to(root / "val")
    return root


def test_cifar100_is_whole_and_has_the_configured_statistics(real_data, tmp_path):
    data, dataset = read_cifar100(real_data, tmp_path), planned()[0].dataset
    assert (
        not data.partial and set(np.bincount(data.train.labels)) == {500} and set(np.bincount(data.superclasses)) == {5}
    )
    pixels = data.train.images[::7].reshape(-1, 3) / 255
    np.testing.assert_allclose([pixels.mean(0), pixels.std(0)], [dataset.mean, dataset.std], atol=0.004)


def test_the_cub_sample_is_halved_and_called_partial(real_data, tmp_path, capsys):
    data = read_cub(real_data, tmp_path)
    assert (len(data.train) + len(data.test), data.train.labels.max(), data.test.labels.min()) == (2889, 24, 25)
    small = ["model=small_cnn", "model.width=2", "dataset.image_size=16", "dataset.max_classes=4", "trainer.epochs=1"]
    assert train(tmp_path / "runs", "dataset=cub", f"data_dir={real_data}", f"cache_dir={tmp_path}", *small) == 0
    printed = capsys.readouterr()
    assert "has 5,864 training and 5,924 test images" in printed.out and "not the official one" in printed.err


def test_soft_hard_trains_on_the_cub_sample_and_resumes_to_the_same_bits(real_data, tmp_path, at_step):
    command = ["dataset=cub", "sampler=soft_hard", f"data_dir={real_data}", "model=small_cnn", "model.width=2"]
    command += ["dataset.image_size=16", "dataset.max_classes=4", "trainer.batch_size=16", "trainer.epochs=2"]
    command += ["trainer.workers=0", "trainer.plots=false"]
    assert train(tmp_path / "whole", *command) == 0
    at_step(3, send(signal.SIGUSR2))
    assert [train(tmp_path / "broken", *command) for _ in range(2)] == [75, 0]
    assert_same_ending(only_run(tmp_path / "whole"), only_run(tmp_path / "broken"))


@pytest.mark.slow
def test_the_imagenet_sample_is_the_same_in_every_layout_and_decodes_as_timm_would(imagenet, tmp_path):
    data = read_imagenet(imagenet, tmp_path)
    for layout in ("kaggle", "devkit"):
        assert contents(
            read_imagenet(other_imagenet_layout(imagenet, tmp_path / layout, layout), tmp_path)
        ) == contents(data)
    peer = transforms.Compose([transforms.Resize((256, 256)), transforms.CenterCrop(224), transforms.ToTensor()])
    batches = np.arange(1000).reshape(-1, 1)
    for index, (images, _) in enumerate(
        Loader(data.test, Pipeline(224, [0] * 3, [1] * 3, True)).batches(list(batches))
    ):
        assert (images[0] - peer(Image.open(data.test.images.path(index)).convert("RGB"))).abs().max() < 2.5 / 255


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_pretrained_resnet50_scores_as_through_timms_pipeline(imagenet):
    classes = 1000
    (config,) = planned("dataset=imagenet", f"data_dir={imagenet}", "model.weights=a1_in1k", "trainer.batch_size=20")
    task = task_of(config)
    loader = task.evaluations[""]
    task.evaluations[""] = Loader(loader.split.take(np.arange(classes)), loader.pipeline)
    ours = task.evaluate()

    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(224, interpolation="bilinear", crop_pct=0.875, crop_mode="squash")
    images = torch.utils.data.Subset(timm.data.ImageDataset(str(imagenet / "val"), transform=transform), range(classes))
    with torch.no_grad():
        hits = torch.cat([model(x).topk(5).indices == y[:, None] for x, y in torch.utils.data.DataLoader(images, 20)])
    peer = {"top1": 100 * hits[:, 0].sum().item() / classes, "top5": 100 * hits.sum().item() / classes}
    print(f"ours {ours}, timm {peer}")
    assert {name: ours[name] for name in peer} == pytest.approx(peer, abs=1) and ours["top1"] > 70


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["wswr_exact", "ce", "svm", "wswr loss.m=1000"])
def test_resnet50_takes_real_steps(imagenet, tmp_path, loss):
    small = [
        "dataset.max_classes=8",
        "dataset.image_size=96",
        "trainer.batch_size=4",
        "trainer.epochs=1",
        "optimizer.lr=0.001",
    ]
    assert train(tmp_path, "dataset=imagenet", f"data_dir={imagenet}", *small, *f"loss={loss}".split()) == 0
    assert result_of(only_run(tmp_path))["steps"] == 2 and result_of(only_run(tmp_path))["status"] == "finished"
    assert checkpoint_of(only_run(tmp_path))["optimizer"]["state"][0]["momentum_buffer"].abs().sum() > 0
