import pytest
from omegaconf import OmegaConf

from seqdraw.config.resolving import resolved


@pytest.mark.parametrize(
    "text",
    ["${b.x}", "${..b.x}", "${oc.select:b.y,${b.x}}", "${oc.env:SOME_NAME}", "${${c}.x}", "${oc.dict.values:b}"],
)
def test_it_gives_what_omegaconf_gives_as_the_values_change(text, monkeypatch):
    for value in (1, 2):
        monkeypatch.setenv("SOME_NAME", str(value))
        tree = {"a": {"x": text}, "b": {"x": value}, "c": "b", "d": value}
        assert resolved(tree) == OmegaConf.to_container(OmegaConf.create(tree), resolve=True)
