from runs.models.alerts import Alert
from runs.models.batches import Range, Rejection, SetAside, ShardOutput, Snapshot, SnapshotChunk
from runs.models.bulk_resume import BulkResume
from runs.models.history import AttemptRecord, Event, Mending
from runs.models.questions import Question
from runs.models.rates import Rate
from runs.models.run import Risk, Run
from runs.models.schedules import BackfillNight, Night, Schedule
from runs.models.states import State
from runs.models.steps import Checkpoint, Step, Try
from runs.models.tokens import Token
from runs.models.waits import Child, Signal, Wait
from runs.models.worker import Worker

__all__ = [
    "Alert",
    "AttemptRecord",
    "BackfillNight",
    "BulkResume",
    "Checkpoint",
    "Child",
    "Event",
    "Mending",
    "Night",
    "Question",
    "Range",
    "Rate",
    "Rejection",
    "Risk",
    "Run",
    "Schedule",
    "SetAside",
    "ShardOutput",
    "Signal",
    "Snapshot",
    "SnapshotChunk",
    "State",
    "Step",
    "Token",
    "Try",
    "Wait",
    "Worker",
]
