"""Bare Pydantic AI without Temporal's workflow sandbox, which is its default and which turnkeep does not use."""

from functools import partial

from temporalio.worker import UnsandboxedWorkflowRunner

from benchmarks.contestants import bare

contestant = partial(bare.contestant, workflow_runner=UnsandboxedWorkflowRunner())
