from runs.models.batches import Rejection, ShardOutput, Snapshot, SnapshotChunk
from runs.models.run import Event, Run
from runs.models.states import State
from runs.models.steps import Checkpoint, Step
from runs.models.worker import Worker

__all__ = [
    "Checkpoint",
    "Event",
    "Rejection",
    "Run",
    "ShardOutput",
    "Snapshot",
    "SnapshotChunk",
    "State",
    "Step",
    "Worker",
]
