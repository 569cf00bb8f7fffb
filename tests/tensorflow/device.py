"""Runs the trials of a case on the XLA engine, and on the native one for what to expect."""

import itertools
import random
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import tensorflow as tf
from tests.tensorflow import clients
from tests.tensorflow.compare import (
    REFUSALS,
    DifferenceError,
    Trials,
    brief,
    check_same,
    describe,
    fed_avg_jobs,
    is_differentiable,
)
from tests.tensorflow.draw import Draw
from tests.tensorflow.driver import CrashError, DeclinedError, RefusedError
from tests.tensorflow.job import as_tensors, dtypes_of, op_job, traced_job

ALONE, STACKED, PADDED = FORMS = ("alone", "stacked", "padded")
# Drawing and running natively cost little beside a compilation. For an op; a graph gets fewer.
MOST_DRAWS = 24


@dataclass
class Goal:
    """Trials are drawn until the device has given results of this kind."""

    form: str
    dtype: tf.DType
    gradient: bool = False


class DeviceComparison(Trials):
    def __init__(self, driver, seed, trials, verbose):
        super().__init__(driver, seed, trials, verbose)
        self.lowered = driver.lowered_ops()
        # For each form, the ops that gave results in it.
        self.covered = {form: set() for form in FORMS}
        # For each case, the goals that the device left to the host, and why.
        self.declined = defaultdict(dict)

    def faults(self, case):
        """Gives a message for each trial in which the two differ."""
        if case.kind == "op" and case.name not in self.lowered:
            return
        self._random = random.Random(f"{self.seed} {case.name}")
        self._errors = set()
        self._numbers = itertools.count()
        goals = self._goals(case)
        for goal in goals:
            yield from self._pursue(case, goal)
            if not self._is_lowered:
                return
        if case.kind == "op":
            yield from self._pursue(case, Goal("refused", goals[0].dtype))

    def fed_avg_faults(self):
        self._random = random.Random(self.seed)
        drawn = (fed_avg_jobs(self.driver, f"{self.seed} {client}") for client in range(3))
        for number, (job, *others) in enumerate(zip(*drawn, strict=True)):
            for form in FORMS:
                try:
                    # The float64 totals are sums of float32 losses.
                    self._compare(job, others, form, job.ops(), 10, _as_float32)
                except (DifferenceError, CrashError) as error:
                    yield f"graph {number}, {form}: {error}"

    def _goals(self, case):
        is_op = case.kind == "op"
        dtypes = case.dtypes or (dtypes_of(case.name) if is_op else [tf.float32])
        first, *rest = [dtype for dtype in dtypes if dtype != tf.string] or dtypes
        goals = [Goal(STACKED, first), Goal(PADDED, first)]
        if is_op and first == tf.float32 and self.ops[case.name][2]:
            goals.append(Goal(PADDED, first, gradient=True))
        self._random.shuffle(rest)
        further = zip(itertools.cycle([*rest, first]), itertools.cycle(FORMS))
        count = 1 + (self.trials if is_op else self.trials // 2)
        return goals + [Goal(form, dtype) for dtype, form in itertools.islice(further, count)]

    def _pursue(self, case, goal):
        self._reason = None
        self._is_lowered = True
        for _ in range(MOST_DRAWS if case.kind == "op" else MOST_DRAWS // 6):
            number = next(self._numbers)
            self._given = []
            try:
                if self._trial(case, goal, number) or not self._is_lowered:
                    return
            except (DifferenceError, CrashError) as error:
                given = "".join(f"\n      given {_describe(feeds)}" for feeds in self._given)
                yield f"trial {number}, {_name(goal)}: {error}{given}{_attributes(self._job)}"
                return
        if self._reason:
            self.declined[case.name][_name(goal)] = self._reason

    def _draw(self, case, goal, number, client):
        draw = Draw(f"{self.seed} {case.name} {number}", goal.dtype, case.name, goal.gradient)
        draw.become_client(client, open_batch=goal.form == PADDED)
        if case.kind != "op":
            return traced_job(case.body, draw, case.kind == "function")
        job = op_job(case.name, as_tensors(case.name, case.body(draw)))
        if goal.form == PADDED and not goal.gradient:
            job = clients.with_measured_shapes(job)
        return clients.without_seeds(job) if goal.form in FORMS[1:] and number % 2 else job

    def _trial(self, case, goal, number):
        """Whether the goal is reached."""
        try:
            job = self._job = self._draw(case, goal, number, 0)
        except REFUSALS:
            # Some graphs cannot be traced without the size of their first axes.
            if goal.form == PADDED:
                return False
            raise
        self._is_lowered = job.ops() <= self.lowered | {"Placeholder"}
        if not self._is_lowered:
            return False
        try:
            expected = self.driver.run(job, shapes=False)
        except RefusedError as error:
            self._check_refusal(job, error)
            return False
        if goal.form not in FORMS:
            return False
        count = 0 if goal.form == ALONE else 2
        others = [self._draw(case, goal, number, client + 1) for client in range(count)]
        ops = {case.name} if case.kind == "op" else job.ops()
        tolerance, view = case.tolerance, case.view
        if goal.gradient:
            if not is_differentiable(expected[0]):
                return True
            job = job.with_constants(keep_fed=is_differentiable)
            if not job.feeds:
                return True
            job = self.driver.gradient(job, open_batch=True)
            ops, tolerance, view = set(), 20 * max(tolerance, 1), None
        # An empty result is worth a comparison, but shows too little to be the only one.
        telling = not expected or any(result.size for result in expected)
        compared = self._compare(job, others, goal.form, ops if telling else set(), tolerance, view)
        return compared and telling

    def _compare(self, job, others, form, ops, tolerance, view):
        """Whether there was a group of this form that both engines took."""
        view = view or (lambda results: results)
        groups = {
            ALONE: lambda *_: [(job, [job.feeds])],
            STACKED: clients.stacked_groups,
            PADDED: clients.padded_groups,
        }[form](job, others, self._random)
        for job, group in groups:
            self._job = job
            try:
                expected = [
                    self.driver.run(replace(job, feeds=feeds), shapes=False, key=client)
                    for client, feeds in enumerate(group)
                ]
            except RefusedError:
                continue
            try:
                got = self._run(job, group)
            except DeclinedError as error:
                self._reason = brief(error)
                continue
            except RefusedError as error:
                raise DifferenceError(f"only XLA refuses: {brief(error, 600)}") from None
            for client, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
                check_same(f"client {client}", view(ours), view(theirs), tolerance)
            self.covered[form] |= ops
            self.counts[form] += 1
            return True
        return False

    def _check_refusal(self, job, error):
        """Once for each kind of error, the device must leave the graph to the host."""
        kind = re.sub(r"[^a-zA-Z ]|inf|nan", "", str(error))
        if kind in self._errors:
            return
        self._errors.add(kind)
        self.counts["errors"] += 1
        try:
            self._run(job, [job.feeds])
        except RefusedError as theirs:
            if isinstance(theirs, DeclinedError) or str(theirs) == str(error):
                return
            raise DifferenceError(f"expected {brief(error)}, got {brief(theirs, 600)}") from None
        raise DifferenceError(f"only the native engine refuses: {brief(error, 400)}")

    def _run(self, job, group):
        self._given = group
        if self.verbose:
            print(f"  {_describe(group[0])}{_attributes(job)}", flush=True)
        return self.driver.run_together(job, group)


def _as_float32(results):
    return [x.astype("float32") if x.dtype == "float64" else x for x in results]


def _name(goal):
    return f"{goal.dtype.name} {goal.form}{' gradient' if goal.gradient else ''}"


def _describe(feeds):
    return "; ".join(f"{name}={describe(value)}" for name, value in feeds.items())


def _attributes(job):
    attrs = [sorted(node.attr.items()) for node in job.graph.node if node.name == "op"]
    text = "; ".join(f"{name}={brief(value)}" for name, value in itertools.chain(*attrs))
    return text and f"\n      with {text}"
