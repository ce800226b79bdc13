"""Models that pair an encoder with an objective."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from graphcf.backends import Backend
from graphcf.backends.graph import Graph
from graphcf.data.interactions import Interactions
from graphcf.errors import ConfigError
from graphcf.models import defaults, validation
from graphcf.models.defaults import Shape
from graphcf.models.model import Fitted, Job, Model
from graphcf.models.recipe import Part, Recipe, setting_names
from graphcf.training.loop import METRIC, Outcome
from graphcf.training.trainer import Trainer
from graphcf.training.weights import edge_weights

_ANY_SHAPE = Shape(users=1000, items=1000, pairs=20_000)


class LearnedModel(Model):
    encoder: ClassVar[Part]
    objective: ClassVar[str]
    """The objective unless the settings name another."""
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named groups of settings, for the setting `variant`."""

    def settings_for(self, data: Interactions) -> dict[str, Any]:
        return self._recipe(Shape.of(data)).settings()

    def trainer(self, data: Interactions, backend: Backend, seed: int = 0) -> Trainer:
        """The bare steps of `settings_for(data)`, for a loop of your own."""
        return self._trainer(data, backend, seed, {})

    def _defaults(self, objective: str, shape: Shape) -> dict[str, Any]:
        """What this model changes in an objective's recipe for batches of users."""
        return {}

    def _check_settings(self) -> None:
        self._recipe(_ANY_SHAPE)

    def _fit(self, job: Job) -> Fitted:
        chosen: dict[str, Any] = {}
        held_out = None
        if job.valid is not None or self.preset is None:
            held_out = validation.hold_out(job)
        if held_out is not None:
            chosen = self._choose(job, held_out)
        recipe = self._recipe(Shape.of(job.train), chosen)
        if job.valid is None:
            trainer = self._trainer(job.train, job.backend, job.seed, chosen)
            return Fitted(*job.loop.train("training", trainer), recipe.settings())
        return Fitted(*job.loop.kept, recipe.settings())

    def _choose(self, job: Job, held_out: validation.HeldOut) -> dict[str, Any]:
        """The most sensitive settings that the user left open, and the step to stop at."""
        start = self.settings_for(job.train)
        knobs = {} if self.preset else defaults.knobs(start)
        knobs = {name: ladder for name, ladder in knobs.items() if name not in self._fixed()}

        def trial(changes: dict[str, Any]) -> Outcome:
            shown = ", ".join(f"{name} {value:g}" for name, value in changes.items())
            build = partial(self._trainer, held_out.train, job.backend, job.seed, changes)
            label = f"trying {shown or 'the settings'}"
            return job.loop.trial(label, build, held_out.evaluator, keep=job.valid is not None)

        trials = validation.trials_within_budget(start, Shape.of(job.train))
        chosen, outcome = validation.climb(trial, start, knobs, trials)
        chosen["stop_at"] = outcome.stop_at
        shown = ", ".join(f"{name} {value:.3g}" for name, value in chosen.items())
        job.loop.progress.say(f"Chose {shown}: validation {METRIC} {outcome.score:.4f}.")
        return chosen

    def _trainer(
        self, data: Interactions, backend: Backend, seed: int, changes: Mapping[str, Any]
    ) -> Trainer:
        recipe = self._recipe(Shape.of(data), changes)
        graph = Graph(backend, data.pairs, edge_weights(data, recipe.training.weighting))
        return recipe.trainer(graph, seed)

    def _recipe(self, shape: Shape, changes: Mapping[str, Any] | None = None) -> Recipe:
        fixed = self._fixed()
        if self.preset is not None:
            base = self._with_variant(self._preset_settings)
        elif fixed.get("batching", "users") == "users":
            objective = str(fixed.get("objective", self.objective))
            base = defaults.for_users(objective, shape) | self._defaults(objective, shape)
        else:
            base = defaults.for_pairs(str(fixed.get("objective", self.objective)), fixed)
        objective = fixed.get("objective", base.get("objective", self.objective))
        # Settings of an objective that the user has replaced go with it.
        known = setting_names(self.encoder, objective)
        base = {name: value for name, value in base.items() if name in known}
        return Recipe.parse(
            self.encoder, {**base, "objective": objective, **fixed, **(changes or {})}
        )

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
