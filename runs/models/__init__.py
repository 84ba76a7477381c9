from runs.models.alerts import Alert
from runs.models.batches import Rejection, SetAside, ShardOutput, Snapshot, SnapshotChunk
from runs.models.bulk_resume import Recovery
from runs.models.history import Event, Stint
from runs.models.run import Risk, Run
from runs.models.schedules import Night, Schedule
from runs.models.states import State
from runs.models.steps import Checkpoint, Step
from runs.models.tokens import Token
from runs.models.worker import Worker

__all__ = [
    "Alert",
    "Checkpoint",
    "Event",
    "Night",
    "Recovery",
    "Rejection",
    "Risk",
    "Run",
    "Schedule",
    "SetAside",
    "ShardOutput",
    "Snapshot",
    "SnapshotChunk",
    "State",
    "Step",
    "Stint",
    "Token",
    "Worker",
]
