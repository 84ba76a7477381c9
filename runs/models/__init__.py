from runs.models.alerts import Alert
from runs.models.batches import Rejection, SetAside, ShardOutput, Snapshot, SnapshotChunk
from runs.models.bulk_resume import BulkResume
from runs.models.history import AttemptRecord, Event
from runs.models.run import Risk, Run
from runs.models.schedules import Night, Schedule
from runs.models.states import State
from runs.models.steps import Checkpoint, Step
from runs.models.tokens import Token
from runs.models.worker import Worker

__all__ = [
    "Alert",
    "AttemptRecord",
    "BulkResume",
    "Checkpoint",
    "Event",
    "Night",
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
    "Token",
    "Worker",
]
