"""The figures of one group. Bands and bars are the tables' 95% intervals."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clbench.core.errors import InputError
from clbench.reporting.analysis.groups import Group, MethodRow
from clbench.reporting.analysis.measures import ACC, AP, FORGET
from clbench.reporting.analysis.ranking import Standing, standings
from clbench.reporting.analysis.scores import stage_scores
from clbench.reporting.analysis.statistics import Estimate, estimate
from clbench.reporting.render import canvas
from clbench.reporting.render.canvas import Style
from clbench.reporting.render.sensitivity import lay_out, series_over

MOST_ROWS = 12
_MOST_BANDS = 4


class Figures:
    """Each method raises InputError when the group's runs cannot give its figure."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._names = list(group.levels or sorted(group.rows[0].runs[0].levels))

    def levels(self) -> Figure:
        """Accuracy on each level, across the stages of training."""
        count = len(self._names)
        figure, axes = self._panels("Accuracy by level", count, 2 if count == 4 else 3)
        for stage, (name, panel) in enumerate(zip(self._names, axes, strict=True), 1):
            self._curves(panel, _level_title(name), [name])
            if self._group.levels and self._mostly_forward:
                panel.axvspan(stage - 1, stage, color="0.93", zorder=0)
        shade: Style = {"color": "0.9", "linewidth": 8}
        extra = [("level being trained", shade)] if self._mostly_forward else []
        canvas.legend(figure, self._legend + extra)
        return figure

    def easy_hard(self, easy: int | None = None) -> Figure:
        """The first `easy` levels against the others; by default the larger half is easy."""
        count = len(self._names)
        if self._group.levels is None:
            raise InputError("easy against hard needs one run whose levels were not shuffled")
        easy = easy or math.ceil(count / 2)
        if easy >= count:
            raise InputError(f"{easy} easy levels of {count} leave no hard one")
        figure, axes = self._panels("Easy against hard", 3)
        self._curves(axes[0], f"Easy: the first {_levels(easy)}", self._names[:easy])
        self._curves(axes[1], f"Hard: the last {_levels(count - easy)}", self._names[easy:])
        self._curves(axes[2], "All items (ACC)", self._names, by_size=True)
        canvas.legend(figure, self._legend)
        return figure

    def matrix(self) -> Figure:
        """Each method's mean accuracy matrix, on one colour scale."""
        rows = [entry.row for entry in self._shown]
        matrices = [
            np.mean([[r.record["accuracy_untrained"], *r.record["accuracy"]] for r in row.runs], 0)
            for row in rows
        ]
        low, high = float(np.min(matrices)), float(np.max(matrices))
        limits = (low, high) if high > low else (0.0, 1.0)
        figure, axes = self._panels("Accuracy matrix", len(rows), 2 if len(rows) == 4 else 3, 1.15)
        for row, values, panel in zip(rows, matrices, axes, strict=True):
            _heat_map(panel, row, values, limits)
        figure.colorbar(axes[0].images[0], ax=axes, label="Accuracy", shrink=0.8, aspect=35)
        return figure

    def forget(self) -> Figure:
        """ACC against Forget. What has no Forget is a level line."""
        figure, (panel,) = self._panels("ACC against Forget", 1, scale=1.8)
        entries = []
        for row, look in self._styles.items():
            acc, forget = row.accuracy, row.estimate(FORGET)
            if forget:
                look = _point(panel, forget.value, acc, look, forget.margin)
            else:
                look = look | {"marker": "", "linestyle": "-."}
                panel.axhline(acc.value, **look)
            entries.append((row.label, look))
        panel.set(xlabel="Forget (lower is better)", ylabel="ACC")
        canvas.legend(figure, [*entries, self._untrained_line(panel)])
        return figure

    def cost(self) -> Figure:
        """ACC against time, and against stored bytes."""
        costs = {entry.row: entry.cost for entry in self._shown if entry.cost}
        if not costs:
            raise InputError("no cost is known, as every row was trained elsewhere")
        relative = all(cost.time_vs_vanilla for cost in costs.values())
        largest = max(cost.stored_bytes for cost in costs.values())
        power = min(int(math.log10(max(largest, 1)) // 3), 3)
        figure, (time, memory) = self._panels("ACC against cost", 2, scale=1.35)
        entries = []
        for row, cost in costs.items():
            spent = (cost.time_vs_vanilla or 0) if relative else cost.seconds
            acc, look = row.accuracy, self._styles[row]
            _point(time, spent, acc, look)
            entries.append((row.label, _point(memory, cost.stored_bytes / 1000**power, acc, look)))
        time.set(xlabel="Time against vanilla" if relative else "Seconds of training", ylabel="ACC")
        memory.set(xlabel=f"Stored state ({('bytes', 'kB', 'MB', 'GB')[power]})", ylabel="ACC")
        self._untrained_line(time)
        canvas.legend(figure, [*entries, self._untrained_line(memory)])
        return figure

    def sensitivity(self, option: str) -> Figure:
        """ACC, AP, Forget and time as one option varies while all else stays the same."""
        series = series_over(self._group, option)
        figure, axes = self._panels(f"Sensitivity to {option}", 4, 2, 1.1)
        entries = [(each.label, canvas.style(index)) for index, each in enumerate(series)]
        place = lay_out(series, axes, option)
        for each, (_, look) in zip(series, entries, strict=True):
            for metric, panel in zip((ACC, AP, FORGET), axes, strict=False):
                points = [(v, row.estimate(metric)) for v, row in each.points]
                _line(panel, [(place(v), e) for v, e in points if e], look, len(series))
                panel.set_ylabel(metric.name)
            seconds = [np.mean([run.seconds for run in row.runs]) for _, row in each.points]
            axes[3].plot([place(value) for value, _ in each.points], seconds, **look)
        axes[3].set(ylabel="Seconds of training", ylim=(0, axes[3].get_ylim()[1] * 1.1))
        canvas.legend(figure, [*entries, self._untrained_line(axes[0])])
        return figure

    @cached_property
    def _shown(self) -> list[Standing]:
        """The best rows that fit, with vanilla and the joint control among them if they ran."""
        entries = [entry for entry in standings(self._group) if entry.row.method and entry.row.runs]
        vanilla = [e for e in entries if e.rank and e.row.method and e.row.method.is_vanilla][:1]
        joint = [e for e in entries if e.row.method and e.row.method.joint][:1]
        others = [entry for entry in entries if entry not in vanilla + joint]
        return (vanilla + others)[: MOST_ROWS - len(joint)] + joint

    @cached_property
    def _styles(self) -> dict[MethodRow, Style]:
        first = self._shown[0]
        plain = first.rank and first.row.method and first.row.method.is_vanilla
        styles = {first.row: canvas.VANILLA_STYLE} if plain else {}
        others = [entry.row for entry in self._shown if entry.row not in styles]
        return styles | {row: canvas.style(index) for index, row in enumerate(others)}

    @property
    def _legend(self) -> list[tuple[str, Style]]:
        return [(row.label, look) for row, look in self._styles.items()]

    @property
    def _mostly_forward(self) -> bool:
        """Whether the ranked rows, as against the controls, train in the benchmark's order."""
        return any(e.rank and e.row.method and e.row.method.order == "forward" for e in self._shown)

    def _panels(
        self, subject: str, count: int, columns: int = 3, scale: float = 1
    ) -> tuple[Figure, list[Axes]]:
        return canvas.panels(f"{subject}: {self._group.title}", count, columns, scale)

    def _curves(self, panel: Axes, title: str, names: Sequence[str], by_size: bool = False) -> None:
        for row, look in self._styles.items():
            points = [
                (stage, estimate(stage_scores(runs, stage, names, by_size=by_size)))
                for stage, runs in enumerate([row.runs[:1]] + [row.runs] * len(self._names))
            ]
            _line(panel, points, look, len(self._styles))
        panel.set(title=canvas.wrapped(title), xlabel="Levels trained", ylabel="Accuracy")
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        _limit_to_accuracies(panel)

    def _untrained_line(self, panel: Axes) -> tuple[str, Style]:
        untrained = self._group.untrained
        panel.axhline(untrained.accuracy.value, **canvas.UNTRAINED_STYLE)
        _limit_to_accuracies(panel)
        return untrained.label, canvas.UNTRAINED_STYLE


def painters(group: Group, easy: int | None = None) -> dict[str, Callable[[], Figure]]:
    """The kinds of figure that need no option's name."""
    figures = Figures(group)
    return {
        "levels": figures.levels,
        "easy-hard": lambda: figures.easy_hard(easy),
        "matrix": figures.matrix,
        "forget": figures.forget,
        "cost": figures.cost,
    }


def _line(panel: Axes, points: Sequence[tuple[float, Estimate]], look: Style, lines: int) -> None:
    places = [place for place, _ in points]
    values = np.array([point.value for _, point in points])
    panel.plot(places, values, **look)
    # With two seeds a band is so wide that it flattens the curves.
    if lines <= _MOST_BANDS and all(n.freedom > 1 for _, p in points for n in p.seed_noise):
        margins = np.array([point.margin for _, point in points], np.float64)
        low, high = values - margins, values + margins
        panel.fill_between(places, low, high, color=look["color"], alpha=0.12, linewidth=0)


def _limit_to_accuracies(panel: Axes) -> None:
    low, high = panel.get_ylim()
    panel.set_ylim(max(low, -0.02), min(high, 1.02))


def _point(panel: Axes, x: float, y: Estimate, look: Style, x_margin: float | None = None) -> Style:
    look = look | {"linestyle": "", "markersize": 6.5}
    panel.errorbar(
        x, y.value, y.margin, x_margin, fmt="none", ecolor=look["color"], lw=0.9, alpha=0.5
    )
    panel.plot(x, y.value, zorder=3, **look)
    return look


def _heat_map(panel: Axes, row: MethodRow, values: np.ndarray, limits: tuple[float, float]) -> None:
    names = row.runs[0].levels
    numbers = [f"#{number + 1}" for number in range(len(names))]
    fixed = all(run.levels == names for run in row.runs)
    labels = [canvas.wrapped(name, 16) for name in names] if fixed else numbers
    joint = row.method and row.method.joint
    panel.imshow(values, cmap="viridis", vmin=limits[0], vmax=limits[1], aspect="auto")
    slanted = max(map(len, labels)) * len(labels) > 28
    slant: Style = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    across = [label.replace("\n", " ") for label in labels] if slanted else labels
    panel.set_xticks(range(len(names)), across, fontsize=8, **slant)
    stages = ["untrained", *(numbers if joint else labels)]
    panel.set_yticks(range(len(stages)), stages, fontsize=8)
    panel.set(title=canvas.wrapped(row.label, 32), xlabel="Tested on", ylabel="After training")
    panel.spines[:].set_visible(False)
    if len(names) <= 8:
        for (stage, level), value in np.ndenumerate(values):
            colour = "black" if value > limits[0] + 0.55 * (limits[1] - limits[0]) else "white"
            text = f"{value:.2f}"
            panel.text(level, stage, text, ha="center", va="center", color=colour, fontsize=7.5)


def _level_title(name: str) -> str:
    return f"Level {name}" if name.isdigit() else name


def _levels(count: int) -> str:
    return f"{count} levels" if count > 1 else "level"
