import pytest
import safetensors.torch
import torch
from torch.utils.flop_counter import FlopCounterMode

from seqdraw.errors import UserError
from seqdraw.models import Embedder, small_cnn, timm_model
from tests.data.trees import Trap


def test_small_cnn_takes_15_million_multiply_adds():
    with FlopCounterMode(display=False) as counter:
        small_cnn(100)(torch.zeros(1, 3, 32, 32))
    assert counter.get_total_flops() / 2 == pytest.approx(15e6, rel=0.01)


def test_resnet18_for_cifar_has_the_small_stem_and_no_zeroed_scale():
    model = timm_model("resnet18", 100, 32)
    assert sum(parameter.numel() for parameter in model.parameters()) == 11_220_132
    assert model.forward_features(torch.zeros(2, 3, 32, 32)).shape == (2, 512, 4, 4)
    assert all((layer.weight == 1).all() for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d))
    assert timm_model("resnet18", 100, 224).conv1.kernel_size == (7, 7)


@pytest.mark.parametrize("name", ["vit_tiny_patch16_224", "test_efficientnet", "resnet10t"])
def test_any_timm_model_takes_small_images(name):
    assert timm_model(name, 7, 32)(torch.zeros(2, 3, 32, 32)).shape == (2, 7)


def test_frozen_batch_norm_does_not_move():
    model = Embedder(small_cnn(8, width=2), freeze_batch_norm=True).train()
    before = {name: value.clone() for name, value in model.backbone[2].state_dict().items()}
    embeddings = model(torch.randn(4, 3, 32, 32))
    embeddings.sum().backward()
    torch.optim.SGD(model.parameters(), 1.0).step()
    torch.testing.assert_close(model.backbone[2].state_dict(), before)
    torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(4))


@pytest.mark.parametrize("name", ["weights.safetensors", "checkpoint.pt"])
@pytest.mark.parametrize("outputs", [5, 9])
def test_weights_load_from_a_file_with_or_without_their_head(tmp_path, name, outputs):
    source = small_cnn(5, width=2)
    if name.endswith(".pt"):
        torch.save({"model": Embedder(source, False).state_dict()}, tmp_path / name)
    else:
        safetensors.torch.save_file(source.state_dict(), tmp_path / name)
    loaded = small_cnn(outputs, width=2, weights=str(tmp_path / name))
    assert torch.equal(loaded[0].weight, source[0].weight)
    assert torch.equal(loaded[-1].weight, source[-1].weight) == (outputs == 5)
    with pytest.raises(UserError, match="does not fit"):
        small_cnn(outputs, width=3, weights=str(tmp_path / name))


def test_a_weights_file_runs_no_code(tmp_path):
    torch.save({"model": Trap(tmp_path / "sprung")}, tmp_path / "weights.pt")
    with pytest.raises(UserError, match="more than tensors"):
        small_cnn(5, weights=str(tmp_path / "weights.pt"))
    assert not (tmp_path / "sprung").exists()
