"""How far a group's runs can stand in for the paper's: its size first, then how it agrees with the printed tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from seqdraw.papers.catalogue import papers
from seqdraw.report.agreement import Agreement, Reliability, reliability
from seqdraw.report.groups import CUSTOM, FULL, SYNTHETIC, Group


@dataclass(frozen=True)
class Standing:
    group: Group
    own: Reliability | None = None  # of these runs, against their own printed table
    protocol: Reliability | None = None  # of all the runs of their protocol and task, against every printed table

    @property
    def reliability(self) -> Reliability | None:
        """A low one counts first, because one table that happens to agree does not clear a protocol."""
        low = [one for one in (self.own, self.protocol) if one and one.is_low]
        return low[0] if low else self.own or self.protocol

    @property
    def misleads(self) -> bool:
        return self.group.size != FULL and self.reliability is not None and self.reliability.is_low

    @property
    def rank(self) -> tuple[bool, float, int]:
        """The most trustworthy is the least. Within a protocol more runs win, so that no lucky trial is picked."""
        is_smaller = self.group.size != FULL
        measured = self.protocol or self.own
        agreement = measured.of_baselines if measured and is_smaller else -1
        return is_smaller, -agreement, -len(self.group.runs)

    @property
    def note(self) -> str:
        """What a reader must know before trusting these runs. Empty at full size."""
        group = self.group
        if group.size == FULL:
            return ""
        if group.size == SYNTHETIC:
            return "These images are synthetic, so the scores say nothing about real ones."
        size = "Not the paper's size" + (": a head trains on frozen features." if group.is_frozen else ".")
        for measured, subject in ((self.protocol, f"protocol={group.size} ranks"), (self.own, "these runs rank")):
            if measured and measured.is_low:
                return f"Misleading: {subject} the baselines unlike the paper {_figure(measured)}. {size}"
        measured = self.reliability
        figure = f" {_figure(measured)}" if measured else ""
        if any(group.size in paper.fitted_protocols.get(group.dataset, ()) for paper in papers()):
            return f"{size} The protocol was chosen to rank the baselines as the paper does{figure}."
        if measured:
            return f"{size} It ranks the baselines much as the paper does{figure}."
        return f"{size} These runs cannot be checked against a printed table, so they may mislead."


def standing_of(group: Group, own: Sequence[Agreement], every: Sequence[Agreement]) -> Standing:
    """`own` are the agreements of the group's table. A protocol is judged on its own data set if it can be."""
    alike = [one for one in every if (one.group.size, one.group.task) == (group.size, group.task)]
    on_its_data = [one for one in alike if one.group.dataset == group.dataset]
    protocol = None if group.size == CUSTOM else reliability(on_its_data or alike)  # `custom` is no one recipe.
    return Standing(group, reliability([one for one in own if one.group is group]), protocol)


def _figure(measured: Reliability) -> str:
    return f"(rank correlation {measured.of_baselines:.2f})"
