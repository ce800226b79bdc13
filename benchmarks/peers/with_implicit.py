"""implicit: the ALS fit, and its top-k."""

import numpy as np
from harness import folder, save_vectors, seconds, serve, training_matrix
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits


def als(factors, iterations=15):
    """With 64 factors this is the yardstick. implicit asks for BLAS on one thread."""
    matrix = training_matrix()
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, 50, 30, iterations=iterations, random_state=0)
        taken = seconds(lambda: model.fit(matrix, show_progress=False))
    return {
        "seconds": taken,
        "vectors": save_vectors("als", model.user_factors, model.item_factors),
    }


def top_k(vectors, k):
    """The better of its two ways to use the cores."""
    matrix, factors = training_matrix(), np.load(folder() / vectors)
    model = AlternatingLeastSquares(factors["users"].shape[1])
    model.user_factors, model.item_factors = factors["users"], factors["items"]
    users, times = np.arange(matrix.shape[0]), []
    for blas_threads in 1, None:
        with threadpool_limits(blas_threads, "blas"):
            times.append(seconds(lambda: model.recommend(users, matrix, k)))
    return {"seconds": min(times)}


serve(als, top_k)
