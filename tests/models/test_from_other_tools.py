"""timm's own arguments and names, and weights files as other tools leave them."""

import json
import logging

import pytest
import timm
import torch
from safetensors.torch import save_file

from seqdraw.models import timm_model
from seqdraw.models.backbones import IMAGENET_STATISTICS, input_statistics, timm_arguments


def test_further_keys_go_to_timm():
    network = timm_model("resnet18", 3, 224, drop_path_rate=0.1)
    assert network.layer4[-1].drop_path.drop_prob == pytest.approx(0.1)


@pytest.mark.integration
def test_a_name_on_the_hub_brings_its_weights():
    name = "hf-hub:timm/resnet18.a1_in1k"
    by_name, by_tag = timm_model(name, 0, 32), timm_model("resnet18", 0, 32, weights="a1_in1k")
    torch.testing.assert_close(by_name.state_dict(), by_tag.state_dict())
    assert timm_arguments(name, 32, {})[0] == "resnet18"


def test_a_weights_file_has_the_normalisation_of_its_config_json_or_else_of_its_tag(tmp_path):
    file = str(tmp_path / "model.safetensors")
    assert input_statistics("test_resnet", file) == IMAGENET_STATISTICS
    assert input_statistics("test_resnet.r160_in1k", file) == ([0.5] * 3, [0.5] * 3)
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": [0.1] * 3, "std": [0.2] * 3}}))
    assert input_statistics("test_resnet", file) == ([0.1] * 3, [0.2] * 3)


def test_a_vits_file_loads_at_another_image_size_as_timm_loads_it(tmp_path):
    save_file(timm.create_model("test_vit").state_dict(), file := tmp_path / "vit.safetensors")
    peer = timm.create_model("test_vit", pretrained=True, pretrained_cfg_overlay={"file": str(file)}, img_size=64)
    torch.testing.assert_close(timm_model("test_vit", 1000, 64, str(file)).state_dict(), peer.state_dict())


def test_a_lightning_checkpoint_loads_without_its_losss_buffers(tmp_path):
    network = timm.create_model("test_resnet", num_classes=4)
    module = torch.nn.ModuleDict({"encoder": network, "criterion": torch.nn.CrossEntropyLoss(torch.ones(4))})
    torch.save({"epoch": 1, "state_dict": module.state_dict()}, file := tmp_path / "last.ckpt")
    torch.testing.assert_close(timm_model("test_resnet", 4, 160, str(file)).state_dict(), network.state_dict())


@pytest.mark.parametrize(
    ("start", "beside"),
    [("", "embedding"), ("model.", "model.embedding"), ("module.net.encoder_q.", "module.net.projector")],
)
def test_a_backbone_loads_from_among_other_layers_which_are_named(tmp_path, caplog, monkeypatch, start, beside):
    monkeypatch.setattr(logging.getLogger("seqdraw"), "propagate", True)
    own = timm.create_model("test_resnet", num_classes=0).state_dict()
    state = {start + name: value for name, value in own.items()} | {f"{beside}.weight": torch.ones(2, 2)}
    torch.save({"model_state_dict": state}, file := tmp_path / "best.pth")
    with caplog.at_level(logging.INFO, "seqdraw"):
        torch.testing.assert_close(timm_model("test_resnet", 0, 160, str(file)).state_dict(), own)
    assert f"Left out: {beside.removeprefix(start)}." in caplog.text


@pytest.mark.parametrize(
    ("starts", "extra", "message"),
    [(["student.", "teacher."], {}, "under student and teacher"), ([""], {"layer1.7.conv1.weight": 1}, "at layer1.7")],
)
def test_two_networks_or_a_deeper_one_are_refused(tmp_path, starts, extra, message):
    own = timm.create_model("test_resnet").state_dict()
    state = {start + name: value for start in starts for name, value in own.items()}
    torch.save(state | dict.fromkeys(extra, torch.ones(1)), file := tmp_path / "best.pth")
    with pytest.raises(ValueError, match=message):
        timm_model("test_resnet", 0, 160, str(file))


def test_a_model_of_another_library_on_the_hub_leads_to_timms(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": ["Dinov2Model"], "model_type": "dinov2"}))
    monkeypatch.setattr("timm.models._hub.download_from_hf", lambda *given, **keys: tmp_path / "config.json")
    with pytest.raises(ValueError, match=r"not a timm model\. Set model\.name to vit_small_patch14_dinov2\.lvd142m"):
        timm_model("hf-hub:facebook/dinov2-small", 2, 224)


@pytest.mark.parametrize(("argument", "layer"), [({"reg_tokens": 4}, "reg_token"), ({"pre_norm": True}, "norm_pre")])
def test_a_layer_that_acts_inside_the_network_is_not_left_out(tmp_path, argument, layer):
    network = timm.create_model("test_vit", no_embed_class=True, **argument)
    state = network.state_dict() | {"mask_token": torch.ones(1)}
    if "pre_norm" in argument:
        state["patch_embed.proj.bias"] = torch.zeros(network.embed_dim)  # timm drops it before a norm.
    save_file(state, file := tmp_path / "vit.safetensors")
    with pytest.raises(ValueError, match=f"has {layer}.*acts inside"):
        timm_model("test_vit", 1000, 160, str(file), no_embed_class=True)
    if "reg_tokens" in argument:
        loaded = timm_model("test_vit", 1000, 160, str(file), no_embed_class=True, **argument)
        torch.testing.assert_close(loaded.state_dict(), network.state_dict())
