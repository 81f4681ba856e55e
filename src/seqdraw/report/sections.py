"""What the report holds about one experiment."""

from collections import defaultdict
from dataclasses import dataclass, field

from seqdraw.papers.recipes import METHOD_GROUPS
from seqdraw.report.agreement import Agreement
from seqdraw.report.claims import Verdict
from seqdraw.report.experiments import Experiment
from seqdraw.report.groups import CUSTOM, FULL, Group, Reasons
from seqdraw.report.pivots import Pivot
from seqdraw.report.trust import Standing, standing_of


@dataclass(frozen=True)
class Picture:
    name: str
    group: Group
    png: bytes
    pdf: bytes
    narrow_png: bytes = b""  # laid out for a phone


@dataclass
class Section:
    experiment: Experiment
    groups: list[Group]
    left_out: Reasons
    pivots: list[Pivot]
    verdicts: list[Verdict]
    agreements: list[Agreement]
    pictures: list[Picture] = field(default_factory=list)
    every_agreement: list[Agreement] = field(default_factory=list)  # of the whole report

    @property
    def pivots_with_runs(self) -> list[Pivot]:
        """The others hold only the paper's figures, which the page alone shows."""
        return [pivot for pivot in self.pivots if pivot.group.runs]

    def standing(self, group: Group) -> Standing:
        return standing_of(group, self.agreements, self.every_agreement)

    def caution(self, group: Group) -> str:
        """A recipe of your own, in a table that no paper prints, is no stand-in for a paper's."""
        return "" if group.size == CUSTOM and not self.experiment.printed else self.standing(group).note

    @property
    def leading(self) -> list[Group]:
        """For each of the experiment's data sets, its most trustworthy runs, or else its empty full-size table.

        Misleading runs never lead. Until a full-size table is filled, the best smaller runs follow it.
        Where each method has a table of its own, each has its leaders.
        """
        leaders: list[Group] = []
        for dataset in self.experiment.datasets or dict.fromkeys(group.dataset for group in self.groups):
            groups = [group for group in self.groups if group.dataset == dataset]
            ran = [group for group in groups if group.has_ended_runs and not self.standing(group).misleads]
            by_method = defaultdict(list)
            for group in ran or [one for one in groups if one.size == FULL]:
                by_method[tuple(group.shared.get(f"{part}.name") for part in METHOD_GROUPS)].append(group)
            for rivals in by_method.values():
                best, *others = sorted(rivals, key=lambda group: self.standing(group).rank)
                leaders.append(best)
                if best.size == FULL and not all(best.cells.values()):
                    leaders += [group for group in others if group.size != FULL][:1]
        return leaders
