"""What a run measures and keeps at each stage: before any training, and after each level."""

import json
import logging

from clbench.checkpoints.checkpointer import Checkpointer
from clbench.core.cache import Cache
from clbench.core.curriculum import Curriculum
from clbench.core.record import LEVEL_MODELS
from clbench.core.run_state import UNTRAINED
from clbench.core.settings import Operation, Settings
from clbench.evaluation.evaluator import Evaluation, Evaluator
from clbench.extension.workspace import Workspace
from clbench.model.saving import save_model
from clbench.training.step_log import StepLog

log = logging.getLogger("clbench")


class StageEvaluation:
    def __init__(
        self,
        curriculum: Curriculum,
        settings: Settings,
        operation: Operation,
        checkpoints: Checkpointer,
        step_log: StepLog,
        workspace: Workspace,
        cache: Cache,
    ) -> None:
        self.operation, self.checkpoints, self.step_log = operation, checkpoints, step_log
        self.state = workspace.state
        self.evaluator = Evaluator(
            workspace.batcher.network,
            workspace.encoder,
            {level.name: level.test for level in curriculum.levels},
            max_new_tokens=settings.max_new_tokens,
            scoring=curriculum.scoring,
            precision=settings.eval_precision,
            cache=cache,
            journal=workspace.journal,
            progress=workspace.progress,
            meter=step_log.meter,
        )

    def resume(self) -> None:
        """The grader's rules may have changed since the checkpoint."""
        state, evaluator = self.state, self.evaluator
        state.stages = [evaluator.to_json(evaluator.from_json(stage)) for stage in state.stages]

    def evaluate(self) -> None:
        state, evaluator, previous = self.state, self.evaluator, None
        if state.stages:
            graded = evaluator.from_json(state.stages[-1])
            previous = Evaluation(graded, json.loads(state.drafts), state.evaluated_weights)
        found = evaluator.evaluate(previous, label=state.label, place=state.level)
        self.checkpoints.save_evaluation()
        state.stages.append(evaluator.to_json(found.graded))
        state.drafts, state.evaluated_weights = json.dumps(found.tokens), found.weights
        accuracy = [sum(o.correct for o in level) / len(level) for level in found.graded.values()]
        after = None if state.level == UNTRAINED else state.level
        self.step_log.write({"event": "evaluation", "after": after, "accuracy": accuracy})
        log.info("%s: accuracy %s", state.label, " ".join(f"{a:.3f}" for a in accuracy))
        if after is not None and self.operation.save == "levels":
            folder = self.step_log.folder / LEVEL_MODELS / f"level-{after}"
            save_model(evaluator.network, evaluator.encoder, folder)
