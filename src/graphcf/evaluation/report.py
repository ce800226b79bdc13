"""`graphcf.evaluate`: a trained model's metrics on a test set."""

from collections.abc import Iterable, Mapping

from graphcf.backends import open_backend
from graphcf.core.errors import DataError
from graphcf.data.interactions import Interactions
from graphcf.evaluation.evaluator import Evaluator, PairCounts, checked_cutoffs
from graphcf.recommend.recommender import Recommender


class Metrics(dict[str, float]):
    """Maps "recall@20" and the rest to floats. `counts` says which test pairs they cover."""

    def __init__(self, values: Mapping[str, float], counts: PairCounts) -> None:
        super().__init__(values)
        self.counts = counts


def evaluate(
    model: Recommender,
    test: Interactions,
    k: int | Iterable[int] = 20,
    *,
    threads: int | None = None,
) -> Metrics:
    """Recall, NDCG, precision, hit rate, MAP, MRR and coverage at one k or several.

    Every unseen item is ranked for every test user that the model knows. An unknown test item is
    a miss. Unknown users and pairs already seen in training are left out, and counted. A model
    that was trained with `repeats` ranks seen items too, and is scored on them.
    """
    if not isinstance(model, Recommender):
        raise DataError(f"A {type(model).__name__} is not a trained model. Give what fit returns.")
    if not isinstance(test, Interactions):
        raise DataError(f"The test set is a {type(test).__name__}. Give graphcf.read(it) instead.")
    cutoffs = checked_cutoffs(k)
    evaluator = Evaluator(model.data, test, repeats=model.repeats)
    values = evaluator.measure(model.scorer, open_backend(threads=threads), cutoffs)
    return Metrics(values, evaluator.counts)
