import pytest
import torch

import clbench


def test_naive_trains_on_an_exported_benchmark(make_model, tokenizer, curriculum, reference):
    from avalanche.benchmarks import CLScenario
    from avalanche.training import Naive

    scenario, model = clbench.to_avalanche(curriculum, tokenizer), make_model()
    assert isinstance(scenario, CLScenario)

    def loss():
        return sum(reference.token_losses(model, e).mean() for e in curriculum.levels[0].train)

    before, optimizer = loss(), torch.optim.Adam(model.parameters(), 1e-2)
    strategy = Naive(model=clbench.AvalancheModel(model), optimizer=optimizer, train_mb_size=2)
    for experience in scenario.train_stream:
        strategy.train(experience)
    assert loss() < 0.8 * before
    assert any("Loss_Stream" in name for name in strategy.eval(scenario.test_stream))


def test_a_benchmark_exports_by_name_with_its_dev_split():
    scenario = clbench.to_avalanche("math-levels")
    assert [len(e.dataset) for e in scenario.valid_stream] == [500] * 5
    problem, solution, answer, _ = scenario.train_stream[0].dataset[0]
    assert problem.startswith("What is")
    assert solution.endswith(f"The answer is {answer}.")


def test_a_round_trip_is_the_same_run(small_run, curriculum):
    there_and_back, direct = (
        small_run(bench=b).record for b in (clbench.to_avalanche(curriculum), curriculum)
    )
    assert there_and_back["training"] == direct["training"]
    assert there_and_back["provenance"]["data_fingerprint"] == curriculum.fingerprint


def scenario_of(item):
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import AvalancheDataset

    return benchmark_from_datasets(
        **{name: [AvalancheDataset([[item]]) for _ in range(2)] for name in ("train", "test")}
    )


@pytest.mark.parametrize(
    "item",
    [
        clbench.Example(problem="3 + 4?", solution="#### 7", answer="7"),
        {"question": "3 + 4?", "solution": "#### 7"},
        ("3 + 4?", "#### 7", "7", 0),
        ("3 + 4?", "7"),
    ],
)
def test_a_users_scenario_of_text_runs(small_run, read_lines, item):
    run = small_run(bench=scenario_of(item), max_new_tokens=2)
    samples = read_lines(run.folder / "samples.jsonl")
    assert [(s["prompt"], s["gold"]) for s in samples] == [("3 + 4?\n", "7")] * 6


def test_a_scenario_of_tensors_is_refused(small_run):
    with pytest.raises(clbench.InputError, match=r"item 0 of experience 0 .* not a text example"):
        small_run(bench=scenario_of((torch.zeros(3), 1)))
