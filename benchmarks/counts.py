"""What one turn asks of the database and of Temporal, with one reader of its stream."""

from collections import Counter

from sqlalchemy import Engine, event
from temporalio.client import Client
from temporalio.runtime import MetricBuffer, Runtime, TelemetryConfig

from benchmarks import work
from benchmarks.rig import person_in, rig, table
from benchmarks.worker import bench_app

TURNS = 20
_KINDS = {"SELECT": "SQL reads", "COMMIT": "commits"} | dict.fromkeys(("INSERT", "UPDATE", "DELETE"), "SQL writes")


async def main():
    counted, metrics = Counter(), MetricBuffer(100_000)

    def trace(connection, _record):
        connection.set_trace_callback(lambda sql: counted.update([_KINDS.get(sql.split()[0].upper())]))

    columns = []
    async with rig() as servers:
        temporal = await Client.connect(servers.address, runtime=Runtime(telemetry=TelemetryConfig(metrics=metrics)))
        event.listen(Engine, "connect", trace)
        async with bench_app().running(servers.settings(), temporal=temporal) as chats:
            kim = await person_in(chats)
            chat = kim.chat((await kim.start("bench", "plain")).chat_id)
            for kind in work.MODEL_SECONDS:
                await kim.list()
                counted.clear()
                metrics.retrieve_updates()
                for _ in range(TURNS):
                    async for _ in (await chat.send(work.message(kind))).stream():
                        pass
                await kim.list()  # publishes the rows that are still pending
                for update in metrics.retrieve_updates():
                    if update.metric.name in ("temporal_request", "temporal_long_request"):
                        counted[f"`{update.attributes['operation']}`"] += update.value
                columns.append({name: count / TURNS for name, count in counted.items() if name})
        event.remove(Engine, "connect", trace)
    names = sorted({name for column in columns for name in column if column[name] >= 0.1})
    table(["a turn", *work.MODEL_SECONDS], [[name, *(column.get(name, 0.0) for column in columns)] for name in names])
