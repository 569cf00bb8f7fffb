"""The command line. The package's docstring says how to add a case."""

import argparse
import importlib
import pkgutil
import sys
import traceback
from pathlib import Path

import numpy as np

import tensorflow as tf
import tests.tensorflow
from tests.tensorflow import cases
from tests.tensorflow.case import CASES
from tests.tensorflow.compare import Comparison
from tests.tensorflow.device import DeviceComparison
from tests.tensorflow.device_coverage import coverage_faults
from tests.tensorflow.driver import Driver
from tests.tensorflow.registry import signature_faults


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=tests.tensorflow.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("only", nargs="*", help="families, ops or cases, or fed_avg (default: all, and coverage)")
    add("--driver", type=Path, default="build/bin/compare_driver")
    add("--seed", type=int, default=0)
    add("--trials", type=int, help="for an op: 32, or with --xla 1 beyond one of each form")
    add("--xla", action="store_true", help="compare the XLA engine with the native one")
    add("--xla-plugin", default="", help="a PJRT plugin's library or folder")
    add("--device", default="", help="for --xla, such as /GPU:0")
    add("--show", type=int, default=2, help="the most differences to print for a case")
    add("--verbose", action="store_true", help="print each trial first, in case TensorFlow aborts")
    return parser.parse_args()


def choose_cases(only):
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    known = {name for case in CASES for name in (case.family, case.name)}
    if unknown := only - known - {"fed_avg"}:
        sys.exit(f"No family or case is named {', '.join(sorted(unknown))}")
    return [case for case in CASES if not only or only & {case.family, case.name}]


def conclude_for_tensorflow(comparison, report, in_full):
    """Makes the last checks, and says what the cases reached."""
    for name, (signature, defaults, _) in comparison.ops.items():
        if in_full or name in comparison.covered:
            report(f"the signature of {name}", signature_faults(signature, defaults))
    if in_full and (bare := sorted(comparison.ops.keys() - comparison.covered)):
        report("coverage", [f"{len(bare)} ops have no case: {' '.join(bare)}"])
    return f"{len(comparison.covered & comparison.ops.keys())} of {len(comparison.ops)} ops"


def conclude_for_xla(comparison, report, in_full):
    for name, reasons in comparison.declined.items():
        for goal, reason in reasons.items():
            print(f"Left to the host: {name}, {goal}: {reason}")
    for fault in coverage_faults(comparison) if in_full else ():
        report("coverage", [fault])
    reached = (
        f"{len(ops & comparison.lowered)} {form}" for form, ops in comparison.covered.items()
    )
    return f"{', '.join(reached)} of {len(comparison.lowered)} ops"


def main():
    arguments = parse_arguments()
    np.seterr(all="ignore")
    tf.get_logger().setLevel("ERROR")
    only = set(arguments.only)
    chosen = [case for case in choose_cases(only) if arguments.xla or not case.xla_only]
    title, kind, trials, conclude = (
        ("XLA", DeviceComparison, 1, conclude_for_xla)
        if arguments.xla
        else (f"TensorFlow {tf.__version__}", Comparison, 32, conclude_for_tensorflow)
    )
    if arguments.trials is not None:
        trials = arguments.trials
    driver = Driver(arguments.driver.resolve(), arguments.xla_plugin, arguments.device)
    comparison = kind(driver, arguments.seed, trials, arguments.verbose)
    failed = []

    def report(name, faults):
        try:
            faults = list(faults)
        except Exception:
            faults = [f"the case itself is broken:\n{traceback.format_exc(-3)}"]
        if faults:
            failed.append(name)
            print(
                f"FAIL {name} ({len(faults)})", *faults[: arguments.show], sep="\n    ", flush=True
            )

    for case in chosen:
        report(f"{case.family}/{case.name}", comparison.faults(case))
    if not only or "fed_avg" in only:
        report("fed_avg", comparison.fed_avg_faults())
    reached = conclude(comparison, report, not only)
    if status := driver.close():
        report("the driver", [f"it ended with status {status}"])

    counts = ", ".join(f"{count} {what}" for what, count in comparison.counts.items())
    print(f"{title}: {len(chosen)} cases reach {reached}; compared {counts}; {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
