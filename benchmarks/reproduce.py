"""Reruns the learning results of docs/results.md, checks each claim, and draws the curves."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.runs import argument_parser, print_header, print_row, train, usable_cores

SHAKESPEARE = Path(__file__).with_name("experiments") / "shakespeare.toml"
# McMahan et al. 2017, Table 1: the rounds that their two-layer network took to reach 97%.
PAPER_ROUNDS = {"iid": 87, "shards": 664}
TARGET = 0.97
ATTACK = ["rounds=20", "train.clients_per_round=30", "simulate.attack={fraction=0.2,scale=-10}"]
RULES = {
    "mean": "mean",
    "median": "median",
    "trimmed mean": "{kind='trimmed_mean',fraction=0.34}",
    "Krum": "{kind='krum',byzantine=10}",
}

# Test accuracy by round.
Curve = dict[int, float]


@dataclass(frozen=True)
class Claim:
    name: str
    measured: str
    expected: str
    holds: bool


def curve_of(hansa: str, experiment: Path, overrides: Sequence[str]) -> Curve:
    command: list[str | Path] = [hansa, "train", experiment]
    for override in ["evaluate.per_client=never", *overrides]:
        command += ["--set", override]
    return train(command, usable_cores(), len(usable_cores()), may_diverge=True).accuracies


def last(curve: Curve) -> float:
    return curve[max(curve)]


def paper_claim(kind: str, curve: Curve) -> Claim:
    reached = min((number for number, value in curve.items() if value >= TARGET), default=None)
    measured = f"round {reached}" if reached else f"at best {max(curve.values()):.2%}"
    return Claim(f"97% on {kind}", measured, f"by round {PAPER_ROUNDS[kind]}", reached is not None)


def attack_claim(rule: str, curve: Curve) -> Claim:
    expected, holds = ("below 20%", last(curve) < 0.2)
    if rule != "mean":
        expected, holds = ("above 85%", last(curve) > 0.85)
    return Claim(f"{rule} under attack", f"{last(curve):.1%}", expected, holds)


def draw(panels: dict[str, dict[str, Curve]], path: Path) -> None:
    figure = Figure(figsize=(12, 3.4), dpi=90, layout="constrained")
    for number, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), number, title=title, xlabel="round")
        for name, curve in curves.items():
            axes.plot(list(curve), [100 * value for value in curve.values()], label=name)
        if curves.keys() == PAPER_ROUNDS.keys():
            axes.axhline(100 * TARGET, color="grey", linestyle=":")
            axes.set(ylim=(80, 100), ylabel="test accuracy, %")
        axes.grid(alpha=0.3)
        axes.legend()
    figure.savefig(path)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument("--text", type=Path, required=True, help="plays, as 'Speaker:' paragraphs")
    parser.add_argument("--plot", type=Path, default=Path("build/results.png"))
    options = parser.parse_args()

    def mlp(*overrides: str) -> Curve:
        return curve_of(
            options.hansa, options.experiments / "mlp.toml", ["evaluate.every=1", *overrides]
        )

    paper = {
        kind: mlp(f"data.partition.kind={kind}", f"rounds={rounds}")
        for kind, rounds in PAPER_ROUNDS.items()
    }
    text = curve_of(options.hansa, SHAKESPEARE, [f"data.path={options.text}"])
    attacked = {name: mlp(*ATTACK, f"train.aggregator={rule}") for name, rule in RULES.items()}

    claims = [paper_claim(kind, curve) for kind, curve in paper.items()]
    claims.append(Claim("next character", f"{last(text):.1%}", "above 35%", last(text) > 0.35))
    claims += [attack_claim(rule, curve) for rule, curve in attacked.items()]
    print_header("Result", "Measured", "Expected", "Holds")
    for claim in claims:
        print_row(claim.name, claim.measured, claim.expected, "yes" if claim.holds else "NO")
    draw(
        {
            "MNIST, two-layer network": paper,
            "Shakespeare, a client per speaker": {"character LSTM": text},
            "MNIST, a fifth of the clients attack": attacked,
        },
        options.plot,
    )
    return 0 if all(claim.holds for claim in claims) else 1


if __name__ == "__main__":
    sys.exit(main())
