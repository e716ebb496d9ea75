"""What each format put into Temporal still opens and replays."""

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from tests.formats.recorded import FORMAT_1, FORMAT_2, FORMATS
from turnkeep.codecs.converter import data_converter
from turnkeep.codecs.payloads import JSON, SealingCodec
from turnkeep.store.database import open_store
from turnkeep.worker import WORKFLOWS
from turnkeep.workflows import chat_list

pytestmark = [pytest.mark.parametrize("stored", FORMATS, ids=str), pytest.mark.parametrize("database", ["sqlite"])]

TYPES = {FORMAT_1: {"Conversation", "ChatList", "Sweep", "Erasure"}}
TYPES[FORMAT_2] = TYPES[FORMAT_1] | {"Dispatch", "WorkflowWatch", "Ledger"}


async def test_its_payloads_open(stored, settings):
    async with open_store(settings) as store:
        for vector in stored.load("vectors.json")["vectors"]:
            sealed = Payload(metadata={"encoding": vector["encoding"].encode()}, data=bytes.fromhex(vector["data"]))
            [opened] = await SealingCodec(store, vector["workflow_id"]).decode([sealed])
            assert (opened.data.decode() if opened.metadata["encoding"] == JSON else None) == vector["plain"]


def history_in(stored, name):
    events = stored.load(f"histories/{name}")
    return WorkflowHistory.from_json(events.pop("workflowId"), events)


def type_of(history):
    return history.events[0].workflow_execution_started_event_attributes.workflow_type.name


async def test_its_histories_replay_and_a_changed_workflow_would_be_noticed(stored, settings, monkeypatch):
    histories = [history_in(stored, file.name) for file in sorted(stored.folder.glob("histories/*.json"))]
    assert set(map(type_of, histories)) == TYPES[stored]
    async with open_store(settings) as store:
        replayer = Replayer(workflows=WORKFLOWS, data_converter=data_converter(store), debug_mode=True, build_id="x")
        for history in histories:
            if type_of(history) != "Ledger":  # it has no code: its signals are read from its history
                await replayer.replay_workflow(history)
        monkeypatch.setattr(chat_list, "RUN_SIGNALS", 1000)
        with pytest.raises(NondeterminismError):
            await replayer.replay_workflow(history_in(stored, "chat-list-1.json"))
