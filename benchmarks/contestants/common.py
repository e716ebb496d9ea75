"""What the peers share: a worker unless this process only sends, and a workflow for each chat."""

from contextlib import nullcontext

from temporalio.worker import Worker


def worker_for(options, client, **config):
    return nullcontext() if options.role == "sender" else Worker(client, task_queue=options.queue, **config)


def chat_starter(options, client, workflow, *args):
    handles = {}

    async def handle(chat):
        if chat not in handles:
            where = {"id": f"{options.queue}-{chat}", "task_queue": options.queue}
            handles[chat] = await client.start_workflow(workflow, args=args, **where)
        return handles[chat]

    return handle
