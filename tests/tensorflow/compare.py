"""Runs the trials of a case on both sides."""

import contextlib
from collections import Counter
from dataclasses import replace

import numpy as np

import tensorflow as tf
from tests.tensorflow.draw import Draw
from tests.tensorflow.driver import CrashError, RefusedError
from tests.tensorflow.job import as_array, as_tensors, dtypes_of, op_job, traced_job

# Relative to the element, or to one if that is larger.
TOLERANCES = {
    tf.float16: 1e-2,
    tf.bfloat16: 6e-2,
    tf.float32: 2e-5,
    tf.complex64: 2e-5,
    tf.float64: 1e-11,
    tf.complex128: 1e-11,
}
GRADIENT_TRIALS = 4
REFUSALS = (tf.errors.OpError, ValueError, TypeError)


class DifferenceError(Exception):
    pass


def brief(value, most=240):
    text = " ".join(str(value).split())
    return text if len(text) <= most else text[:most] + "..."


def describe(value):
    return f"{value.dtype}{list(value.shape)} {brief(value.ravel()[:12].tolist(), 90)}"


def check_same(where, got, expected, tolerance=1.0):
    if len(got) != len(expected):
        raise DifferenceError(f"{where}: expected {len(expected)} results, got {len(got)}")
    for index, (ours, theirs) in enumerate(zip(got, expected, strict=True)):
        ours, theirs = as_array(ours), as_array(theirs)
        place = f"{where}: result {index}"
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise DifferenceError(f"{place}: expected {describe(theirs)}, got {describe(ours)}")
        if allowed := TOLERANCES.get(tf.as_dtype(theirs.dtype)):
            wide = np.complex128 if np.iscomplexobj(theirs) else np.float64
            allowed *= tolerance
            same = np.isclose(ours.astype(wide), theirs.astype(wide), allowed, allowed, True)
        else:
            same = ours == theirs
        if not np.all(same):
            at = int(np.flatnonzero(np.logical_not(same))[0])
            raise DifferenceError(
                f"{place}, element {at}: expected {theirs.flat[at]!r}, got {ours.flat[at]!r}"
            )


def lacks_kernel(error):
    return isinstance(error, tf.errors.UnimplementedError) or any(
        text in str(error)
        for text in ("Could not find device for node", "No OpKernel", "do not yet support")
    )


def is_differentiable(value):
    return value.dtype in (np.float32, np.float64)


def fed_avg_jobs(driver, seed):
    for number, job in enumerate(driver.fed_avg()):
        draw = Draw(f"{seed} fed_avg {number}", tf.float32)
        for name, zeros in job.feeds.items():
            low, high = (0.01, 0.3) if zeros.ndim == 0 else (-0.3, 0.3)
            bounds = (low, high) if is_differentiable(zeros) else (0, 2)
            job.feeds[name] = draw.tensor(zeros.shape, zeros.dtype, *bounds)
        yield job


class Trials:
    """What any comparison is run with, and what it has counted."""

    def __init__(self, driver, seed, trials, verbose):
        self.driver = driver
        self.seed = seed
        self.trials = trials
        self.verbose = verbose
        self.ops = driver.ops()
        self.counts = Counter()


class Comparison(Trials):
    def __init__(self, driver, seed, trials, verbose):
        super().__init__(driver, seed, trials, verbose)
        self.covered = set()

    def faults(self, case):
        """Gives a message for each trial in which the two differ."""
        is_op = case.kind == "op"
        dtypes = case.dtypes or (dtypes_of(case.name) if is_op else [tf.float32])
        count = case.trials or max(self.trials if is_op else self.trials // 8, len(dtypes))
        plan = [(dtypes[number % len(dtypes)], False) for number in range(count)]
        floats = [dtype for dtype in dtypes if dtype in (tf.float32, tf.float64)]
        if is_op and floats and case.name in self.ops and self.ops[case.name][2]:
            plan += [(floats[number % len(floats)], True) for number in range(GRADIENT_TRIALS)]
        successes = self.counts["results"]
        self._refusal = None
        for number, (dtype, plain) in enumerate(plan):
            draw = Draw(f"{self.seed} {case.name} {number}", dtype, case.name, plain)
            self._inputs = {}
            try:
                (self._op_trial if is_op else self._traced_trial)(case, draw)
            except (DifferenceError, CrashError) as error:
                yield f"trial {number}: {error}\n      given {self._describe_inputs()}"
        if self.counts["results"] == successes and not case.fails:
            yield f"TensorFlow refused every trial: {brief(self._refusal, 600)}"

    def fed_avg_faults(self):
        for number, job in enumerate(fed_avg_jobs(self.driver, self.seed)):
            try:
                # The float64 totals are sums of float32 losses.
                self._check_exported(job, 10, at_most=np.float32)
            except (DifferenceError, CrashError) as error:
                yield f"graph {number}: {error}"

    def _describe_inputs(self):
        def one(value):
            if isinstance(value, tf.Tensor | np.ndarray):
                return describe(as_array(value))
            return f"[{', '.join(map(one, value))}]" if isinstance(value, list) else repr(value)

        return "; ".join(f"{name}={one(value)}" for name, value in self._inputs.items())

    def _expect(self, case, inputs, run):
        """TensorFlow's results or its error, or None if it has no kernel."""
        self._inputs = inputs
        if self.verbose:
            print(f"  {case.name}: {self._describe_inputs()}", flush=True)
        try:
            return run()
        except REFUSALS as error:
            self._refusal = error
            return None if lacks_kernel(error) else error

    def _traced_trial(self, case, draw):
        job = traced_job(case.body, draw, case.kind == "function")
        self._check(case, job, self._expect(case, job.feeds, job.run_in_tensorflow))

    def _op_trial(self, case, draw):
        arguments = as_tensors(case.name, case.body(draw))

        def run():
            results = getattr(tf.raw_ops, case.name)(**arguments)
            return [result for result in tf.nest.flatten(results) if result is not None]

        expected = self._expect(case, arguments, run)
        job = op_job(case.name, arguments, len(expected) if isinstance(expected, list) else 1)
        self._check(case, job, expected)
        if draw.plain and isinstance(expected, list):
            self._check_gradient(case, job, arguments, run)
        if job.feeds:
            self._misshape(job, draw)

    def _check(self, case, job, expected):
        if expected is None:
            return
        refused = isinstance(expected, Exception)
        self.counts["errors" if refused else "results"] += 1
        if not refused:
            self.covered |= job.ops()
            expected = [as_array(value) for value in expected]
        view = case.view or (lambda results: results)
        for where, variant, options in (
            ("passes off", job, {"optimize": False}),
            ("passes on", job, {"shapes": False}),
            ("constant inputs", job.with_constants(), {}),
        ):
            try:
                got = self.driver.run(variant, **options)
            except RefusedError as error:
                if refused:
                    continue
                raise DifferenceError(f"{where}: only Hansa refuses: {error}") from None
            if refused:
                raise DifferenceError(f"{where}: only TensorFlow refuses: {brief(expected, 400)}")
            check_same(where, view(got), view(expected), case.tolerance)

    def _check_exported(self, job, tolerance, at_most=np.float64):
        def narrow(results):
            return [x.astype(at_most) if x.dtype == np.float64 else x for x in results]

        try:
            got = self.driver.run(job)
            check_same("exported", narrow(got), narrow(job.run_in_tensorflow()), tolerance)
        except (RefusedError, *REFUSALS) as error:
            raise DifferenceError(f"exported: {type(error).__name__}: {brief(error)}") from None
        self.counts["exported graphs"] += 1
        return got

    def _check_gradient(self, case, job, arguments, run):
        job = job.with_constants(keep_fed=is_differentiable)
        sources = {
            f"{name}_{index}:0": tensor
            for name, value in arguments.items()
            for index, tensor in enumerate(tf.nest.flatten(value))
        }
        sources = [sources[name] for name in job.feeds]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = run()[0]
            if not sources or not is_differentiable(as_array(result)):
                return
            loss = tf.square(result)
        try:
            backward = self.driver.gradient(job)
        except RefusedError as error:
            raise DifferenceError(f"building the gradient: {error}") from None
        tolerance = 20 * max(case.tolerance, 1)
        got = self._check_exported(backward, tolerance)
        if not case.gradient:
            return
        try:
            expected = tape.gradient(loss, sources, unconnected_gradients="zero")
        except (LookupError, *REFUSALS):
            return
        check_same("gradient", got, list(map(tf.convert_to_tensor, expected)), tolerance)

    def _misshape(self, job, draw):
        """Only Hansa gets these, since TensorFlow aborts on some. It just must not crash."""
        name = draw.choice(*job.feeds)
        value = job.feeds[name]
        shape = draw.choice(draw.shape(), [max(size + draw.int(-1, 1), 0) for size in value.shape])
        self._inputs = {**job.feeds, name: draw.tensor(shape, value.dtype, -9, 9)}
        with contextlib.suppress(RefusedError):
            self.driver.run(replace(job, feeds=self._inputs), shapes=draw.flag())
