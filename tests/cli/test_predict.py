"""From a run's folder to outputs on new images, and the frozen network's features."""

import csv
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from seqdraw import api
from seqdraw.cli import evaluate
from seqdraw.cli.predict import main
from seqdraw.data.images import Split
from seqdraw.engine import features
from seqdraw.models import small_cnn
from seqdraw.runs.reading import read_data
from seqdraw.tasks.loading import make_loader
from seqdraw.tasks.networks import build_model
from seqdraw.tasks.runtime import Runtime
from tests.running import TINY, only_run, planned, result_of, task_of, train

COLOURS = {"2": "red", "10": "lime", "=sum(a1)": "blue", "NA": "yellow"}


def paint(path, colour, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    grain = Image.fromarray(np.random.default_rng(seed).integers(256, size=(40, 48, 3), dtype=np.uint8))
    Image.blend(Image.new("RGB", grain.size, colour), grain, 0.2).save(path, "JPEG")
    return path


def on(photos):
    small = ["model=small_cnn", "model.width=4", "dataset.image_size=16", "trainer.batch_size=8", "trainer.epochs=8"]
    quick = ["trainer.workers=0", "trainer.precision=fp32", "trainer.plots=false"]
    return ["dataset=folder", f"data_dir={photos}", *small, *quick]


@pytest.fixture(scope="module")
def classifier(photos, tmp_path_factory):
    """Its data is gone: the folder must be enough."""
    out_dir = tmp_path_factory.mktemp("classifier")
    data = shutil.copytree(photos, out_dir / ".data")
    assert train(out_dir, *on(data), "loss=ce", "loss.k=2", "loss.temperature=2") == 0
    shutil.rmtree(data)
    return only_run(out_dir)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_classifier_names_each_images_classes_as_text_with_their_probabilities(classifier, tmp_path):
    new = [paint(tmp_path / "new" / f"é {number}.JPG", colour, 99) for number, colour in enumerate(COLOURS.values())]
    main([str(classifier), str(tmp_path / "new"), "--to", str(tmp_path / "out.csv"), "--batch-size=3"])
    rows, model = rows_of(tmp_path / "out.csv"), api.load(classifier)
    assert model.classes == ["2", "10", "=sum(a1)", "NA"] and not model.training
    assert [(row["path"], row["class_1"]) for row in rows] == [
        *zip(map(str, new), ["2", "10", "'=sum(a1)", "NA"], strict=True)
    ]
    assert list(rows[0])[:4] == ["path", "class_1", "probability_1", "class_2"] and len(rows[0]) == 9
    expected = (model(model.preprocess(Image.open(new[0]))[None])[0] / 2).softmax(0).sort(descending=True).values
    assert [float(rows[0][f"probability_{rank}"]) for rank in range(1, 5)] == pytest.approx(expected.tolist(), abs=1e-5)


def test_an_unreadable_image_is_named_and_the_others_are_kept(classifier, tmp_path, capsys):
    good = paint(tmp_path / "new" / "good.jpg", "red", 0)
    (tmp_path / "new" / "cut.jpg").write_bytes(good.read_bytes()[:200])
    (tmp_path / "new" / "phone.heic").write_bytes(b"heic")
    with pytest.raises(SystemExit, match="1"):
        main([str(classifier), str(tmp_path / "new"), "--to", str(tmp_path / "out.csv")])
    assert [row["path"] for row in rows_of(tmp_path / "out.csv")] == [str(good)]
    printed = capsys.readouterr().err
    assert "cut.jpg" in printed and "phone.heic" in printed


def test_a_target_of_the_wrong_kind_is_refused(classifier, photos, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([str(classifier), str(photos), "--to", str(tmp_path / "out.npz")])
    assert "A classifier writes a .csv file" in capsys.readouterr().err


def test_an_embedder_writes_its_unit_vectors(photos, tmp_path):
    train(tmp_path, *on(photos), "loss=triplet", "sampler=semihard", "trainer.epochs=1", "task.dimensions=6")
    main([str(only_run(tmp_path)), str(photos), "--to", str(tmp_path / "out.npz"), "--batch-size=7"])
    model = api.load(only_run(tmp_path))
    with np.load(tmp_path / "out.npz") as stored, torch.no_grad():
        expected = model(torch.stack([model.preprocess(Image.open(path)) for path in stored["paths"]]))
        np.testing.assert_allclose(stored["embeddings"], expected, atol=1e-5)
    assert expected.shape == (80, 6) and model.classes is None
    torch.testing.assert_close(expected.norm(dim=1), torch.ones(80))


@pytest.mark.parametrize("held_in_an_array", [False, True])
def test_a_new_image_is_prepared_as_the_test_images_were(photos, tmp_path, held_in_an_array):
    arguments = [*TINY, "dataset.image_size=12"] if held_in_an_array else [*on(photos), "loss.k=2"]
    train(tmp_path, *arguments, "trainer.epochs=1")
    (config,) = planned(*arguments)
    test = read_data(config).test
    ((expected, _),) = make_loader(config, test, Runtime(torch.device("cpu"))).batches([np.arange(1)])
    image = Image.fromarray(test.images[0]) if held_in_an_array else Image.open(test.images.path(0))
    torch.testing.assert_close(api.load(only_run(tmp_path)).preprocess(image.convert("RGBA")), expected[0])


def test_a_stored_config_cannot_choose_the_code_that_loads_it(classifier, tmp_path):
    folder = shutil.copytree(classifier, tmp_path / "run")
    config = (folder / "config.yaml").read_text()
    nested = f"  width:\n    _target_: pathlib.Path.touch\n    _args_: [{tmp_path / 'sprung'}]\n"
    (folder / "config.yaml").write_text(config.replace("  width: 4\n", nested))
    with pytest.raises(ValueError, match=r"names pathlib\.Path\.touch"):
        api.load(folder)


def test_frozen_runs_share_one_embedding_and_predict_from_their_folder_alone(photos, tmp_path, monkeypatch):
    weights, embedded, embed = tmp_path / "weights.safetensors", [], features._embed
    safetensors.torch.save_file(small_cnn(3, width=4).state_dict(), weights)
    monkeypatch.setattr(features, "_embed", lambda *given: embedded.append(len(given[1].split)) or embed(*given))
    arguments = [*on(photos), f"cache_dir={tmp_path / '.cache'}", f"model.weights={weights}", "model.frozen=true"]
    assert train(tmp_path, *arguments, "loss=wswr_exact", "loss.k=2", "loss.p_k=[0.5,0.5]", "model.head_width=8") == 0
    assert train(tmp_path / ".other", *arguments, "loss=triplet", "sampler.interval=3") == 0
    assert sum(embedded) == 80, "each image, once"
    safetensors.torch.save_file(small_cnn(3, width=4).state_dict(), weights)
    assert train(tmp_path / ".other", *arguments, "loss=triplet", "trainer.epochs=1") == 0 and sum(embedded) == 160

    folder = only_run(tmp_path)
    weights.unlink()
    shutil.rmtree(tmp_path / ".cache")
    model, test = api.load(folder), read_data(planned(*on(photos), "loss.k=2")[0]).test
    images = torch.stack([model.preprocess(Image.open(path)) for path in test.images.locations()])
    assert model(images).argmax(1).tolist() == test.labels.tolist() and result_of(folder)["metrics"]["top1"] == 100
    evaluate.main([str(folder), "--export", "--no-score"])
    torch.testing.assert_close(safetensors.torch.load_file(folder / "model.safetensors"), model.network.state_dict())


def test_only_a_new_photo_is_embedded_and_each_keeps_its_own_features(photos, tmp_path, monkeypatch):
    weights, embedded, embed = tmp_path / "weights.safetensors", [], features._embed
    safetensors.torch.save_file(small_cnn(3, width=4).state_dict(), weights)
    monkeypatch.setattr(features, "_embed", lambda *given: embedded.append(len(given[1].split)) or embed(*given))
    data = shutil.copytree(photos, tmp_path / "photos")

    def rows(cache):
        keys = [f"cache_dir={tmp_path / cache}", f"model.weights={weights}", "model.frozen=true", "loss.k=1"]
        return np.concatenate([part.images for part in task_of(*planned(*on(data), *keys)).splits.parts.values()])

    rows("kept")
    (data / "2" / "3.jpg").rename(data / "NA" / "moved.jpg")
    (data / "10" / "0.jpg").unlink()
    paint(data / "10" / "new.jpg", "lime", 77)
    after = rows("kept")
    assert sum(embedded) == 80 + 1
    np.testing.assert_allclose(after, rows("empty"), atol=1e-6)


def test_a_head_is_standardised_on_the_training_images_alone():
    (config,) = planned("dataset=demo", "protocol=features")
    rows = np.random.default_rng(0).normal(3, 2, (50, 4)).astype(np.float32)
    head = build_model(config, 10, Split(rows, np.zeros(50)))
    np.testing.assert_allclose([head.mean, head.deviation], [rows.mean(0), rows.std(0, ddof=1)], rtol=1e-5)


def test_an_image_that_changes_and_keeps_its_size_makes_another_run(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("seqdraw.data.images.ImageData.fingerprint", "blind to the change")
    data = shutil.copytree(photos, tmp_path / ".data")
    arguments = [*on(data), "loss.k=2", "trainer.epochs=1"]
    train(tmp_path, *arguments)
    content = (data / "2" / "0.jpg").read_bytes()
    (data / "2" / "0.jpg").write_bytes(content[:-20] + bytes([content[-20] ^ 1]) + content[-19:])
    for _ in range(2):
        train(tmp_path, *arguments)
    assert len(list(tmp_path.glob("*/result.json"))) == 2
