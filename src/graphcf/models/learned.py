"""Models that pair an encoder with an objective."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from graphcf.backends import Backend
from graphcf.backends.graph import Graph
from graphcf.data.interactions import Interactions
from graphcf.errors import ConfigError
from graphcf.models import defaults, validation
from graphcf.models.defaults import Knob, Shape
from graphcf.models.model import Fitted, Job, Model
from graphcf.models.recipe import Part, Recipe, own_settings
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

    def _check_settings(self) -> None:
        self._refuse_idle_settings(self._recipe(_ANY_SHAPE))

    def _refuse_idle_settings(self, recipe: Recipe) -> None:
        """A saved recipe lists every setting, so only one that differs from its default counts."""
        settings = recipe.settings()
        for name, needs in recipe.idle_settings().items():
            if name in self.given and settings[name] != recipe.default(name):
                raise ConfigError(
                    f"The setting {name} is {settings[name]!r}, but it has no effect unless "
                    f"{needs}. Drop it, or change that too."
                )

    def _fit(self, job: Job) -> Fitted:
        start, fixed = self.settings_for(job.train), self._fixed()
        # A preset is a whole recipe, and so is a saved one, which says where to stop.
        whole = self.preset is not None or "stop_at" in fixed
        knobs = [] if whole else [k for k in defaults.knobs(start) if k.names[0] not in fixed]
        knobs = [k._replace(names=[n for n in k.names if n not in fixed]) for k in knobs]
        held_out = None if whole and job.valid is None else validation.hold_out(job)
        chosen = {} if held_out is None else self._choose(job, held_out, start, knobs)
        settings = self._recipe(Shape.of(job.train), chosen).settings()
        if job.valid is not None:
            return Fitted(*job.loop.kept, settings)
        trainer = self._trainer(job.train, job.backend, job.seed, chosen)
        return Fitted(*job.loop.train("training", trainer), settings)

    def _choose(
        self, job: Job, held_out: validation.HeldOut, start: dict[str, Any], knobs: list[Knob]
    ) -> dict[str, Any]:
        """Values for the knobs, and the step to stop at."""

        def trial(changes: dict[str, Any]) -> Outcome:
            # Trials take the settings of the whole data, so that the choice carries over to it.
            build = partial(self._trainer, held_out.train, job.backend, job.seed, start | changes)
            label = f"trying {_listed(changes) or 'the settings'}"
            return job.loop.trial(label, build, held_out.evaluator, keep=job.valid is not None)

        trials = validation.trials_within_budget(start, Shape.of(job.train))
        chosen, outcome = validation.climb(trial, start, knobs, trials)
        chosen["stop_at"] = outcome.stop_at
        job.loop.progress.say(f"Chose {_listed(chosen)}: validation {METRIC} {outcome.score:.4f}.")
        return chosen

    def _trainer(
        self, data: Interactions, backend: Backend, seed: int, changes: Mapping[str, Any]
    ) -> Trainer:
        recipe = self._recipe(Shape.of(data), changes)
        graph = Graph(backend, data.pairs, edge_weights(data, recipe.training.weighting))
        return recipe.trainer(graph, seed)

    def _recipe(self, shape: Shape, changes: Mapping[str, Any] | None = None) -> Recipe:
        fixed = self._fixed()
        base = self._with_variant(self.preset_settings)
        own_objective = base.get("objective", self.objective)
        objective = str(fixed.get("objective", own_objective))
        if self.preset is None:
            base = self._default_settings(objective, fixed.get("batching", "users"), shape)
        elif objective != own_objective:
            base = {k: v for k, v in base.items() if k not in own_settings(own_objective)}
        recipe = Recipe.parse(
            self.encoder, {**base, "objective": objective, **fixed, **(changes or {})}
        )
        return recipe.without_idle_settings(keep=fixed)

    def _default_settings(self, objective: str, batching: str, shape: Shape) -> dict[str, Any]:
        """The recipe without a preset. A model may adjust it."""
        return (defaults.for_users if batching == "users" else defaults.for_pairs)(objective, shape)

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


def _listed(settings: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.3g}" for name, value in settings.items())
