"""The manual's examples run, its commands compose, and its links lead somewhere."""

import re
import shlex

import pytest

from tests.running import ROOT, only_run, planned, result_of, train

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("slurm/*.md"), *ROOT.glob("results/*.md")])
EXTENDING = ROOT / "docs" / "extending.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def train_commands(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    starts = ("train.py", "scripts/run.sh", "slurm/single.sbatch", "slurm/multinode.sbatch")
    return [words[place + 1 :] for words in lines for place, word in enumerate(words) if word in starts]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_is_true_to_the_code(page):
    for target in re.findall(r"\]\(([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = target.partition("#")
        assert (linked := page.parent / path if path else page).exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}" in linked.read_text(encoding="utf-8").lower(), target
    if page != EXTENDING:
        for code in blocks(page, "python"):
            exec(code, {})
        for words in train_commands(page):
            overrides = [word for word in words if "=" in word and not word.startswith("hydra")]
            one_seed = [] if any(word.startswith("seed=") for word in overrides) else ["seed=0"]
            assert planned(*overrides, *one_seed)


def test_the_extensions_train(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text("".join(blocks(EXTENDING, "python")))
    for text in blocks(EXTENDING, "yaml"):
        path = tmp_path / text.split()[1]
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    commands = train_commands(EXTENDING)
    assert len(commands) == 3
    for number, words in enumerate(commands):
        assert train(tmp_path / str(number), *words, "model.width=2", "trainer.epochs=1") == 0
        assert result_of(only_run(tmp_path / str(number)))["status"] == "finished"
