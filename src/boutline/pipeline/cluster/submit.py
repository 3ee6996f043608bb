"""`--slurm`: giving a command to a cluster."""

import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from boutline.core.errors import InputError
from boutline.core.slurm import Slurm
from boutline.core.wording import counted, some
from boutline.formats.locks import in_use
from boutline.pipeline.calls import Call
from boutline.pipeline.cluster import queue
from boutline.pipeline.cluster.fetching import make_ready
from boutline.pipeline.cluster.plan import Plan, jobs_folder, read_plan
from boutline.pipeline.cluster.status import Jobs, status
from boutline.pipeline.progress import Progress

COMMANDS = ("predict", "track", "evaluate", "train", "adapt")


def submit(
    command: Callable[..., object],
    /,
    *arguments: Any,
    slurm: Slurm | None = None,
    wait: bool = True,
    **options: Any,
) -> Jobs:
    """Carry out `predict`, `track`, `evaluate`, `train` or `adapt` as Slurm jobs.

    The jobs go on whether or not this waits. If those of the same call are still in the queue,
    only what failed is submitted.
    """
    if command.__name__ not in COMMANDS:
        raise InputError(f"Only {some(COMMANDS)} can be submitted.")
    call, slurm = Call.of(command, *arguments, **options), slurm or Slurm()
    out, quiet = Path(call.arguments["out"]), call.arguments["quiet"]
    folder, progress = jobs_folder(out, table=call.command == "track"), Progress(quiet=quiet)
    # The jobs' logs are what shows their progress.
    call.arguments["quiet"] = False
    if call.machine.shard:
        raise InputError("--slurm makes its own shards. Leave out --shard.")
    if "%" in str(folder.absolute()):
        raise InputError(f"Slurm cannot write logs in {folder.absolute()}: avoid the % sign.")
    if slurm.memory_gb and slurm.memory_by_share:
        raise InputError(f"memory_gb and {slurm.memory_by_share} both set the memory. Give one.")
    queue.check_slurm()
    with in_use(folder):
        if going := bool((earlier := read_plan(folder)) and queue.queued(earlier)):
            if earlier and (earlier.call, earlier.slurm) != (call.to_json(), slurm):
                raise InputError(
                    f"Jobs with other settings are still at work for {out}. Wait for them, or end "
                    f'them with: boutline status "{out}" --cancel'
                )
        else:
            most, team = make_ready(call, progress)
            if slurm.nodes > 1 and not team:
                progress.warn("Only adapt and fine-tuning use several nodes for one job.")
            shards, name = min(slurm.jobs, most), f"boutline-{uuid.uuid4().hex[:8]}"
            plan = Plan(name=name, call=call.to_json(), slurm=slurm, shards=shards, team=team)
            queue.enqueue(plan, folder, range(shards))
            progress.say(
                f"Submitted {counted(shards + 1, 'job')}. They go on if you log out or press "
                f'Ctrl-C. To see how they stand: boutline status "{out}"'
            )
    jobs = status(out, resubmit=going, wait=wait, quiet=quiet)
    if jobs.finished:
        progress.say(f"The results are in {out}.")
    return jobs
