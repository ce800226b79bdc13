"""Models that pair an encoder with an objective."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from graphcf.backends import Device
from graphcf.core.errors import ConfigError
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.graph.graph import Graph, Sides
from graphcf.models import defaults, single, validation, work
from graphcf.models.defaults import Shape
from graphcf.models.model import Fitted, Job, Model
from graphcf.models.recipe import Part, Recipe, own_settings
from graphcf.scoring.signals import Weighted, blended
from graphcf.training.loop import METRIC, Outcome, Trained
from graphcf.training.trainer import Trainer

_LONG_WORK = 3e11  # some minutes on two cores


class LearnedModel(Model):
    encoder: Part
    objective: ClassVar[str]
    """The objective unless the settings name another."""
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named groups of settings, for the setting `variant`."""

    def settings_for(self, data: Interactions) -> dict[str, Any]:
        return self._recipe(Shape.of(data)).settings()

    def trainer(self, data: Interactions, backend: Device, seed: int = 0) -> Trainer:
        """The bare steps of `settings_for(data)`, for a loop of your own."""
        return self._trainer(data, backend, seed, {})

    def knobs(
        self, start: Mapping[str, Any], held_out: validation.HeldOut
    ) -> list[validation.Knob]:
        knobs = [validation.scaled(start, *each) for each in defaults.sensitive(start)]
        knobs[1:1] = validation.ageing(held_out)
        return list(validation.left_open(knobs, self._fixed()))

    def _check_settings(self) -> None:
        self._recipe(Shape.typical())

    def _fit(self, job: Job) -> Fitted:
        return self.fitted(job, *self.train(job))

    def fitted(self, job: Job, trained: Trained, recipe: Recipe) -> Fitted:
        scorer = blended(job.train.pairs, [Weighted(trained.scorer)], recipe.signals)
        return Fitted(scorer, trained.parameters, recipe.settings())

    def train(self, job: Job) -> tuple[Trained, Recipe]:
        """The part of a fit that ranks share."""
        start = self.settings_for(job.train)
        # Now, or a trial on less of the data could run before the last run is refused.
        self._recipe(Shape.of(job.train)).refuse_unless_fits(
            job.train.pairs, job.device, job.train.ranks
        )
        # A preset is a whole recipe, and so is a saved one, which says where to stop.
        whole = self.preset is not None or "stop_at" in self.given
        skip = job.valid is None and (whole or _not_worth_a_trial(start, job.train))
        held_out = None if skip else validation.hold_out(job, start["repeats"])
        chosen = {} if held_out is None else self._choose(job, held_out, start, whole)
        recipe = self._recipe(Shape.of(job.train), chosen)
        if job.valid is not None:
            return job.loop.kept(job.train.pairs), recipe
        trainer = self._trainer(job.train, job.device, job.seed, chosen)
        return job.loop.train("training", trainer), recipe

    def _choose(
        self, job: Job, held_out: validation.HeldOut, start: dict[str, Any], whole: bool
    ) -> dict[str, Any]:
        """Values for the knobs, the step to stop at, and the signals."""
        with_signals = held_out.has_signals and not whole

        def trial(changes: dict[str, Any]) -> Outcome:
            # Trials take the settings of the whole data, so that the choice carries over to it.
            build = partial(self._trainer, held_out.train, job.device, job.seed, start | changes)
            label = f"trying {validation.listed(changes) or 'the settings'}"
            keep = job.valid is not None or with_signals
            return job.loop.trial(label, build, held_out.evaluator, keep)

        trials = validation.trials_within_budget(work.training(start, Shape.of(job.train)))
        knobs = [] if whole else self.knobs(start, held_out)
        chosen, outcome = validation.climb(trial, knobs, trials.__gt__)
        chosen["stop_at"] = outcome.stop_at
        shown = validation.listed(chosen)
        job.loop.progress.say(f"Chose {shown}: validation {METRIC} {outcome.score:.4f}.")
        if with_signals:
            scorer = job.loop.kept(held_out.train.pairs).scorer
            chosen |= single.choose_signals(job, held_out, scorer, start, self.given)
        return chosen

    def _trainer(
        self, data: Interactions, backend: Device, seed: int, changes: Mapping[str, Any]
    ) -> Trainer:
        recipe = self._recipe(Shape.of(data), changes)
        weights = EdgeWeights.fit(data, recipe.training.weighting, recipe.training.half_life)
        ids = Sides(data.users, data.items)
        return recipe.trainer(
            Graph(backend, data.pairs, weights.of(data.pairs), data.shard, ids=ids), seed
        )

    def _recipe(self, shape: Shape, changes: Mapping[str, Any] | None = None) -> Recipe:
        fixed = self._fixed()
        base = self._with_variant(self.preset_settings)
        own_objective = base.get("objective", self.objective)
        objective = str(fixed.get("objective", own_objective))
        if self.preset is None:
            base = self._default_settings(objective, fixed.get("batching", "users"), shape)
        elif objective != own_objective:
            base = {k: v for k, v in base.items() if k not in own_settings(own_objective)}
        settings = {**base, "objective": objective, **fixed, **(changes or {})}
        return Recipe.parse(self.encoder, settings, self.given)

    def _default_settings(self, objective: str, batching: str, shape: Shape) -> dict[str, Any]:
        """The recipe without a preset. A model may adjust it."""
        rules = defaults.for_users if batching == "users" else defaults.for_pairs
        settings = rules(objective, shape)
        if self.encoder.build.propagates:
            settings.pop("lazy_adam", None)
        return settings

    def _fixed(self) -> dict[str, Any]:
        return self._with_variant(self.given)

    def _with_variant(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        rest = dict(settings)
        if "variant" not in rest or not self.variants:
            return rest
        variant = str(rest.pop("variant"))
        if variant not in self.variants:
            raise ConfigError(f"variant is {variant!r}. Choose from {', '.join(self.variants)}.")
        return {**self.variants[variant], **rest}


def _not_worth_a_trial(settings: Mapping[str, Any], data: Interactions) -> bool:
    """One trial would double a long wait, only to find the end of a falling rate the best step."""
    has_signals = settings["repeats"] or data.pairs.times is not None
    is_long = work.training(settings, Shape.of(data)) > _LONG_WORK
    return is_long and settings["lr_decay"] > 0 and not has_signals
