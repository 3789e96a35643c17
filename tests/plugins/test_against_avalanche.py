"""Whole runs beside Avalanche's own strategy and unmodified plugins, on the same batches."""

from dataclasses import replace

import pytest
import torch

import clbench
from clbench.model.loading import ModelSource
from clbench.model.tokenization import Encoder
from clbench.training.schedule import Schedule

LR, EPSILON = 1e-2, 1e-2  # With a large epsilon, Adam shows errors of scale.


@pytest.fixture
def avalanche_run(make_model, tokenizer):
    from avalanche.core import SupervisedPlugin
    from avalanche.training import Naive
    from avalanche.training.plugins import EvaluationPlugin

    def run(plugin, curriculum, batch_size, before_level=lambda level: None):
        schedule = Schedule(
            clbench.Settings(batch_size=batch_size), Encoder(ModelSource("tiny").tokenizer())
        )
        orders = list(map(schedule.batches, curriculum.train_stream))
        levels = [
            replace(level, train=[example for batch in order for example in batch])
            for level, order in zip(curriculum.levels, orders, strict=True)
        ]
        scenario = clbench.to_avalanche(replace(curriculum, levels=levels), tokenizer)

        class LinearDecay(SupervisedPlugin):
            def before_update(self, strategy, **_):
                steps = len(orders[strategy.clock.train_exp_counter])
                lr = LR * (1 - strategy.clock.train_epoch_iterations / steps)
                strategy.optimizer.param_groups[0]["lr"] = lr

        model = make_model()
        optimizer = torch.optim.AdamW(model.parameters(), LR, (0.9, 0.98), EPSILON, weight_decay=0)
        strategy = Naive(
            model=clbench.AvalancheModel(model),
            optimizer=optimizer,
            train_mb_size=batch_size,
            plugins=[LinearDecay(), *([plugin] if plugin else [])],
            evaluator=EvaluationPlugin(loggers=[]),
        )
        for level, experience in enumerate(scenario.train_stream):
            before_level(level)
            optimizer.state.clear()
            strategy.train(experience, shuffle=False)
        return dict(model.named_parameters())

    return run


@pytest.fixture
def our_run(small_run):
    def run(plugin, curriculum, batch_size):
        settings = {"lr": LR, "epsilon": EPSILON, "clip": 0, "warmup": 0, "batch_size": batch_size}
        return small_run(plugin, bench=curriculum, **settings)

    return run


def test_vanilla_matches_naive(our_run, avalanche_run, curriculum, reference):
    ours = our_run("vanilla", curriculum, 3).after_level[-1]
    assert reference.distance(ours, avalanche_run(None, curriculum, 3)) < 1e-6


def test_ewc_matches_online_ewc_without_decay(our_run, avalanche_run, curriculum, reference):
    from avalanche.training.plugins import EWCPlugin

    plugin = EWCPlugin(0.0, mode="online", decay_factor=0.0)

    def set_lambda(level):
        plugin.ewc_lambda = 300 / max(level, 1)

    theirs = avalanche_run(plugin, curriculum, 1, set_lambda)
    assert (
        reference.distance(our_run("ewc:gamma=300", curriculum, 1).after_level[-1], theirs) < 1e-5
    )
    assert reference.distance(our_run("vanilla", curriculum, 1).after_level[-1], theirs) > 1e-3


def test_agem_matches_with_one_past_level(our_run, avalanche_run, curriculum, reference):
    from avalanche.training.plugins import AGEMPlugin

    def level(name, solutions):
        own = [clbench.Example(problem="?", solution=text, answer="1") for text in solutions]
        return clbench.Level(name=name, train=own, test=own[:1])

    conflicting = replace(
        curriculum, levels=[level("a", "1111111"), level("b", ["", "1", "2", "", "3", "", "11"])]
    )
    theirs = avalanche_run(AGEMPlugin(7, 7), conflicting, 1)
    ours = our_run("agem:size=7", conflicting, 1)
    assert 0 < ours.record["evidence"][0]["levels"][1]["projection_rate"] < 1
    assert reference.distance(ours.after_level[-1], theirs) < 1e-5
    assert reference.distance(our_run("vanilla", conflicting, 1).after_level[-1], theirs) > 1e-4
