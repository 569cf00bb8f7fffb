"""Finds the words that most clients use: exactly, and then with differential privacy."""

import argparse
import collections

import numpy as np

import hansa as tff

WORDS_PER_CLIENT = 8
EPSILON = 4.0
DELTA = 1e-5


def make_clients(count):
    """Each has one batch of made-up words, which follow Zipf's law."""
    vocabulary = [a + b + c for a in "bdgklmnprstv" for b in "aeiou" for c in ("", "n", "ra", "st")]
    chances = 1 / np.arange(1, len(vocabulary) + 1)
    random = np.random.default_rng(0)
    return [[random.choice(vocabulary, 30, p=chances / chances.sum())] for _ in range(count)]


def show(title, output):
    pairs = zip(output.heavy_hitters[:6], output.heavy_hitters_counts[:6], strict=True)
    words = ", ".join(f"{word.decode()} {count}" for word, count in pairs)
    print(f"{title}: {len(output.heavy_hitters)} words; {words}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", action="store_true", help="use fewer clients")
    clients = make_clients(200 if parser.parse_args().short else 5000)
    build = tff.analytics.heavy_hitters.iblt.build_iblt_computation

    everything = build(secure_sum_bitwidth=32)(clients)
    show("All uses", everything)
    truth = collections.Counter(word.encode() for (words,) in clients for word in words)
    assert (
        dict(zip(everything.heavy_hitters, everything.heavy_hitters_counts, strict=True)) == truth
    )

    bounded = {"max_words_per_user": WORDS_PER_CLIENT, "multi_contribution": False}
    show(f"Each client's top {WORDS_PER_CLIENT}", build(**bounded)(clients))

    # Half of delta is for the noise, and half for the threshold that hides rare words.
    multiplier = tff.analytics.differential_privacy.analytic_gauss_stddev(EPSILON, DELTA / 2, 1)
    private = build(**bounded, noise_multiplier=multiplier, threshold_delta=DELTA / 2)
    show(f"The same at epsilon {EPSILON}", private(clients))


if __name__ == "__main__":
    main()
