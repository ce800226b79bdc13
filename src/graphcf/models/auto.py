"""The default model: the best blend of models that fits a budget."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from graphcf.backends import Device
from graphcf.core.errors import ConfigError
from graphcf.core.settings import Setting, Settings, setting
from graphcf.core.tensorfile import join_groups, pick_group
from graphcf.data.interactions import Interactions
from graphcf.graph.edge_weights import EdgeWeights
from graphcf.models.auto_plan import DEFAULT_SECONDS, Plan, build_part, part_settings
from graphcf.models.model import MODELS, Model
from graphcf.ranker.ranker import networks_from
from graphcf.scoring import Signal
from graphcf.search import ranking
from graphcf.search.blending import Weights
from graphcf.search.budget import Budget
from graphcf.search.holdout import HeldOut, cuts_in_time, hold_out
from graphcf.search.search import Search, Trial, listed
from graphcf.search.signals import SignalSettings, blended
from graphcf.training.job import Job
from graphcf.training.loop import METRIC, Run, Trained

_LEAST_WEIGHT = 0.08  # a lighter part is not worth refitting and serving


class PartSettings(Settings):
    """What a part has beside its model's own settings."""

    model: str = setting(None, "The name of any model but `auto`")
    weight: float = setting(1.0, "Its weight in the blend", gt=0, le=1e6)


class _Choice(NamedTuple):
    trials: list[Trial[Model]]
    weights: Weights
    score: float


class Auto(Model, SignalSettings):
    """Tries the models that fit `budget` seconds, tunes and blends them on validation, and refits.

    The result is never worse on validation than the best baseline. Its settings list the chosen
    `parts`; given those, it skips the search and fits the same model again.
    """

    budget: float = setting(
        DEFAULT_SECONDS,
        "The most seconds, not counting reading, saving and compiling. Most logs need only a part "
        "of the default, and a larger budget buys more training",
        gt=0,
        le=1e7,
    )
    parts: Sequence[Mapping[str, Any]] = setting(
        (),
        "The models of the blend, each with its `model`, `weight` and own settings. Given these, "
        "there is no search",
        max_length=16,
        checked_as=list[dict[str, Any]],
    )

    ranker: bool = setting(
        True,
        "Whether a ranker may reorder the blend's best items, by order, types of event, baskets "
        "and attributes. With `parts`, only if this is given",
    )
    ranker_share: float = setting(
        1.0, "The part of its planned work that the ranker may do. The clock lowers it", gt=0, le=1
    )

    name = "auto"
    _verbose = False

    # Fitting the parts.

    def _fit(self, job: Job) -> Trained:
        return self._fit_parts(job, Budget(), {})[1]

    def _refit(self, job: Job, old: Interactions, parameters: Mapping[str, np.ndarray]) -> Trained:
        fits = []
        for at, model in enumerate(self._models(job.train)):
            own = job._replace(run=Run(f"updating {model.name}"))
            fits.append(model._refit(own, old, pick_group(parameters, f"part{at}")))
        return self._assembled(job.train, fits)

    def _fit_parts(
        self, job: Job, budget: Budget, ready: Mapping[int, Trained]
    ) -> tuple[Self, Trained]:
        """A run that meets its deadline ends there, and its settings then say where that was."""
        models, parts, fits = self._models(job.train), [], []
        for at, model in enumerate(models):
            deadline = budget.deadline(sum(later._cost() for later in models[at + 1 :]))
            run = Run(f"training {model.name}", deadline=deadline)
            fits.append(ready.get(at) or model._fit(job._replace(run=run)))
            parts.append(part_settings(model) | {"weight": self.parts[at]["weight"]})
            if fits[-1].cut_short:
                parts[-1]["stop_at"], budget.cut_short = fits[-1].stop_at, True
        return self._with(parts=parts), self._assembled(job.train, fits)

    def _assembled(self, data: Interactions, fits: list[Trained]) -> Trained:
        scorer, weights = fits[0].scorer, [part["weight"] for part in self.parts]
        if not MODELS[self.parts[0]["model"]]._is_baseline:
            scorer = blended(data.pairs, [each.scorer for each in fits], weights, self)
        return Trained(scorer, join_groups({f"part{n}": f.parameters for n, f in enumerate(fits)}))

    def _scorer(self, data: Interactions, trained: Trained) -> Signal:
        return trained.scorer

    def _edge_weights(self, data: Interactions) -> EdgeWeights:
        """The fold-in weighs a history as the heaviest learned part did."""
        learned = [part for part in self.parts if MODELS[part["model"]]._has_steps]
        if not learned:
            return EdgeWeights.fit(data)
        heaviest = max(learned, key=lambda part: part["weight"])
        return build_part(heaviest)._for(data)._edge_weights(data)

    def _check_memory(self, data: Interactions, device: Device, as_part: bool = False) -> None:
        for model in self._models(data):
            model._check_memory(data, device, as_part=True)

    def _models(self, data: Interactions) -> list[Model]:
        return [build_part(part)._for(data) for part in self.parts]

    # Choosing them.

    def _is_complete(self) -> bool:
        return bool(self.parts)

    def _search(self, job: Job) -> tuple[Self, Trained]:
        plan, ready = Plan(job, self.budget, self.ranker), dict[int, Trained]()
        plan.resumes_another_plan = "ranker" not in self._resumed
        model, held_out, tried = self, None, list[Trained | None]()
        if self._is_complete():
            self._check_memory(job.train, job.device)
        elif job.valid is None and (recalled := job.loop.recall("choice")):
            with job.loop.unpacking():
                model = self._with(parts=recalled[0]["parts"], **recalled[0]["signals"])
            if self.ranker and (held_out := hold_out(job, self.repeats, plan.validation_users())):
                tried = [plan.remembered_fit(part["model"], held_out) for part in model.parts]
        else:
            held_out = hold_out(job, self.repeats, plan.validation_users())
            model, ready, tried = self._chosen(job, plan, held_out)
            signals = model._signals()._asdict()
            job.loop.remember("choice", {"parts": model.parts, "signals": signals}, {})
        if job.valid is not None:  # a ranker learns from its holdout, and `valid` only chooses
            held_out, tried = None, []
        job.progress.say("Training on all of the data.")
        budget = Budget() if self._is_complete() else plan.budget
        model, trained = model._with(ranker=False)._fit_parts(job, budget, ready)
        try:
            if self.ranker:
                model, trained = model._with_ranker(job, plan, budget, trained, held_out, tried)
        except MemoryError:
            job.progress.warn("Memory is short, so the ranker was left out.")
        if plan.budget.cut_short:
            job.progress.warn(
                f"The clock cut the plan short at the budget of {self.budget:g} s, so another run "
                "may choose differently. The saved recipe still gives this model."
            )
        return model, trained

    def _with_ranker(
        self,
        job: Job,
        plan: Plan,
        clock: Budget,
        trained: Trained,
        held_out: HeldOut | None,
        tried: list[Trained | None],
    ) -> tuple[Self, Trained]:
        """With a ranker, if one pays. `tried` has the parts' fits to `held_out`."""
        models, job = self._models(job.train), job._replace(valid=None)
        held_out = held_out or hold_out(job, self.repeats, plan.validation_users())
        if held_out is None:
            return self, trained
        scoring = sum(m._scoring_cost(held_out) for m in models) / held_out.evaluator.n_users
        costs = sum(model._cost() for model in models), scoring
        recalled, share = job.loop.recall("ranker"), self.ranker_share
        with job.loop.unpacking():
            share = float(recalled[0]["share"]) if recalled else share
        work = ranking.planned(job.train, share * plan.for_ranker, *costs)
        if work and not recalled and work.cost > (in_time := clock.work_in_time()):
            share, clock.cut_short = in_time / plan.for_ranker, True
            work = ranking.planned(job.train, share * plan.for_ranker, *costs)
        if not work:
            job.progress.say("Left out for want of budget at this size: the ranker.")
            return self, trained

        def blend_of(cut: HeldOut) -> Signal:
            fits = []
            for at, model in enumerate(models):
                run = Run(f"{model.name} for the ranker, on {len(cut.train):,} pairs")
                own = job._replace(train=cut.train, run=run)
                # A trial may stand in for a model that is dear to fit, and be dearer to ask.
                asking = work.lists * model._scoring_cost(cut) / max(cut.evaluator.n_users, 1)
                if model._trial_cost(cut) < model._cost() < asking:
                    fits.append(model._fit(own))
                else:
                    done = tried[at] if tried and cut is held_out else None
                    fits.append(done or model._try(own, cut))
            scorer, edges = self._assembled(cut.train, fits).scorer, self._edge_weights(cut.train)
            return scorer.with_fold_in(job.backend, cut.train.pairs, edges)

        if recalled:
            with job.loop.unpacking():
                networks = networks_from(recalled[1], len(work.layout.names))
                facts = recalled[0]["verdicts"]
        else:
            job.progress.say("Fitting the ranker.")
            cuts = cuts_in_time(job, held_out, work.cuts)
            networks, verdicts = ranking.fitted_networks(job, work, cuts, blend_of)
            for line in ranking.described(work.layout, verdicts) if networks else ():
                job.progress.say(line)
            facts = {kind: verdict._asdict() for kind, verdict in verdicts.items()}
            arrays = join_groups({kind: each._asdict() for kind, each in networks.items()})
            job.loop.remember("ranker", {"verdicts": facts, "share": share}, arrays)
        if not networks:
            return self, trained
        features, own = ranking.built_features(job, work.layout, "training the sequence model")
        parameters, ranker = {**trained.parameters, **own}, (features, networks, facts)
        model = self._with(ranker=True, ranker_share=share)
        return model, trained._replace(parameters=parameters, ranker=ranker)

    def _chosen(
        self, job: Job, plan: Plan, held_out: HeldOut | None
    ) -> tuple[Self, dict[int, Trained], list[Trained | None]]:
        """The model with its parts and signals; the fits that are final; and all trials' fits."""
        if held_out is None:
            models = plan.default_parts()
            _warn_of_memory(job, plan)
            return (
                self._of(models, Weights([1 / len(models)] * len(models), self._signals())),
                {},
                [],
            )
        search = Search(job, held_out, self, self._signals(), plan.budget)
        baselines, candidates = list(plan.baselines(search)), plan.candidates(search)
        baseline = max(baselines, key=lambda trial: trial.score)
        choice = _best_blend(search, candidates) if candidates else None
        job.progress.detail(f"\nValidation {METRIC}:")
        for trial in (*baselines, *candidates):
            job.progress.detail(f"  {trial.score:.4f}  {trial.model.name}")
        if no_time := [name for name in plan.left_out if name not in plan.short_of_memory]:
            job.progress.say(f"Left out for want of budget at this size: {', '.join(no_time)}.")
        _warn_of_memory(job, plan)
        if choice and choice.score > baseline.score:
            _announce(search, choice, baseline)
            models = [trial.result for trial in choice.trials]
            ready = {
                at: trial.trained._replace(cut_short=False)
                for at, trial in enumerate(choice.trials)
                if trial.trained and search.is_final(trial.model)
            }
            return (
                self._of(models, choice.weights),
                ready,
                [trial.trained for trial in choice.trials],
            )
        if choice:
            job.progress.say(f"Chose {_described(baseline.model)}, because no model beat that.")
        elif no_time:
            job.progress.warn(
                f"No model fits a budget of {self.budget:g} s on this data, so the lists are "
                f"{_described(baseline.model)}. Raise --budget."
            )
        return (
            self._of([baseline.model], Weights([1.0], SignalSettings(repeats=self.repeats))),
            {},
            [],
        )

    def _of(self, models: Sequence[Model], weights: Weights) -> Self:
        pairs = zip(models, weights.parts, strict=True)
        parts = [part_settings(model) | {"weight": weight} for model, weight in pairs]
        return self._with(parts=parts, **weights.signals._asdict())

    # Settings.

    def _defaults(self, chosen: Mapping[str, Any]) -> dict[str, Any]:
        return {"ranker": not self.given.get("parts")}

    def _fields_for(self, values: Mapping[str, Any]) -> Mapping[str, Setting]:
        for name in values.keys() - self._fields.keys():
            if owners := [each for each, kind in MODELS.items() if name in kind._fields]:
                raise ConfigError(
                    f"Unknown setting {name!r} for auto, which chooses its models' settings "
                    f"itself. To give it, name the model, such as {owners[0]}."
                )
        return self._fields

    def _check(self) -> None:
        self.parts = [_checked_part(part) for part in self.parts]
        names = [part["model"] for part in self.parts]
        if len(names) > 1 and any(MODELS[name]._is_baseline for name in names):
            raise ConfigError(f"parts has {', '.join(names)}. A blend takes no baseline.")


def _checked_part(part: Mapping[str, Any]) -> dict[str, Any]:
    names = [name for name in MODELS if name != Auto.name]
    if part.get("model") not in names:
        given = f"The setting parts has the model {part.get('model')!r}."
        raise ConfigError(f"{given} Choose from {', '.join(names)}.")
    if signals := sorted(part.keys() & SignalSettings._fields.keys()):
        raise ConfigError(f"A part sets {signals[0]}, which belongs outside parts. Move it.")
    build_part(part)
    own = PartSettings(**{name: part[name] for name in PartSettings._fields if name in part})
    return {**part, **own._asdict()}


def _best_blend(search: Search, trials: list[Trial[Model]]) -> _Choice:
    """Light parts are dropped, and so are all but the best if blending does not help."""
    weights, score = search.weigh([trial.trained.scorer for trial in trials if trial.trained])
    best = max(trials, key=lambda trial: trial.score)
    heavy = [t for t, weight in zip(trials, weights.parts, strict=True) if weight >= _LEAST_WEIGHT]
    kept = [best] if score < best.score else heavy
    return _best_blend(search, kept) if len(kept) < len(trials) else _Choice(trials, weights, score)


def _announce(search: Search, choice: _Choice, baseline: Trial[Model]) -> None:
    progress, (weights, signals) = search.job.progress, choice.weights
    shares = list(zip((trial.model for trial in choice.trials), weights, strict=True))
    exact = {model.name: weight for model, weight in shares}
    exact |= {name: getattr(signals, name) for name in search.open_signals}
    progress.detail(f"  {choice.score:.4f}  the choice, with the weights {listed(exact)}\n")
    what = _described(shares[0][0])
    if len(shares) > 1:
        what = "a blend of " + " and ".join(f"{w:.0%} {_described(model)}" for model, w in shares)
    lifts = {"what is trending": signals.trend > 0, "what each user had before": signals.repeats}
    if lifted := " and ".join(name for name, is_used in lifts.items() if is_used):
        what += f", with a lift for {lifted}"
    progress.say(f"Chose {what}.")
    scores = f"{choice.score:.3f} against {baseline.score:.3f}"
    margin = f"{choice.score / baseline.score - 1:.0%} " if baseline.score else ""
    progress.say(
        f"On events that it had not seen, its lists scored {margin}higher than the best simple "
        f"list, {baseline.model._summary} ({METRIC} {scores})."
    )


def _warn_of_memory(job: Job, plan: Plan) -> None:
    if plan.short_of_memory:
        job.progress.warn(
            f"Memory is short, so these were made smaller or left out: "
            f"{', '.join(sorted(plan.short_of_memory))}. With more, the lists may be better."
        )


def _described(model: Model) -> str:
    return f"{model._summary} ({model.name})"
