"""irspack's iALS on one thread. The peers' environment runs this, so it imports no recstudy.

After each epoch it saves its vectors, and prints the CPU seconds of training so far.
"""

import json
import sys
import time

import numpy as np
import scipy.sparse
from irspack import IALSRecommender


def train(data: str, vectors: str, settings: str) -> None:
    """Train one more epoch for each line of the standard input."""
    arrays = np.load(data)
    users, items = arrays["train"]
    ones = np.ones(len(users), np.float32)
    matrix = scipy.sparse.csr_matrix((ones, (users, items)), tuple(arrays["shape"]))
    model = IALSRecommender(matrix, n_threads=1, **json.loads(settings))
    model.start_learning()
    seconds = 0.0
    for _ in sys.stdin:
        started = time.process_time()
        model.run_epoch()
        seconds += time.process_time() - started
        np.savez(vectors, users=model.get_user_embedding(), items=model.get_item_embedding())
        print(seconds, flush=True)


if __name__ == "__main__":
    train(*sys.argv[1:])
