"""An objective from linguistics."""

import math

import numpy as np
from scipy import (
    special,
    stats,
)

rng = np.random.default_rng(3)

CORPUS = ["the dog barks", "a cat sleeps", "the cat barks loudly"]
VOCAB = {w: i for i, w in enumerate(sorted({w for s in CORPUS for w in s.split()}))}


def hmm_perplexity(params):
    logA = special.log_softmax(params["transition"], axis=1)
    logB = params["emission"] - np.logaddexp.reduce(params["emission"], axis=1, keepdims=True)
    total, tokens = 0.0, 0
    for sentence in CORPUS:
        first, *rest = map(VOCAB.get, sentence.lower().split())
        alpha = logB[:, first] - math.log(len(logA))
        for w in rest:
            alpha = special.logsumexp(alpha[:, None] + logA, axis=0) + logB[:, w]
        total += special.logsumexp(alpha)
        tokens += 1 + len(rest)
    return math.exp(-total / tokens) + 0.1 * stats.entropy(np.exp(logA), axis=1).mean()


CASE = (
    hmm_perplexity,
    {"transition": rng.normal(size=(3, 3)), "emission": rng.normal(size=(3, len(VOCAB)))},
)
