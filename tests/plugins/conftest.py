import pytest
import torch
from transformers import AutoModelForCausalLM

from clbench import Rollout


@pytest.fixture(scope="session")
def formula(small_model, tokenizer):
    """The small model at any weights, by transformers alone, one example at a time."""
    model = AutoModelForCausalLM.from_pretrained(small_model).eval()

    class Formula:
        @staticmethod
        def distributions(weights, example, temperature=1):
            """The log-probabilities of every token at each supervised place, and the labels."""
            prompt = tokenizer.encode(example.problem + "\n")
            written = [*tokenizer.encode(example.solution), tokenizer.eos_token_id]
            labels = list(example.tokens) if isinstance(example, Rollout) else written
            output = torch.func.functional_call(model, weights, torch.tensor([prompt + labels]))
            logits = output.logits[0, len(prompt) - 1 : -1] / temperature
            return logits.log_softmax(-1), torch.tensor(labels)

        def log_probs(self, weights, example):
            every, labels = self.distributions(weights, example)
            return every.gather(1, labels[:, None])[:, 0]

        @staticmethod
        def assert_gradient(update, loss):
            """`loss(weights)` has the gradient that the update had."""
            leaves = {name: w.clone().requires_grad_() for name, w in update.weights.items()}
            expected = torch.autograd.grad(loss(leaves), list(leaves.values()))
            expected = torch.cat([g.flatten() for g in expected])
            found = torch.cat([update.gradient[name].flatten() for name in leaves])
            assert expected.norm() > 0
            assert (found - expected).norm() <= 1e-4 * expected.norm()

    return Formula()
