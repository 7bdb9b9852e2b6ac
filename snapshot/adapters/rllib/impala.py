"""The learners of IMPALA and APPO, which train on a thread of their own.

A save lets that thread use up its queue. It then changes nothing until the next `train()`.
"""

import copy
import queue
import sys
import time
import traceback
from typing import Any

from ray.rllib.algorithms.appo.utils import CircularBuffer
from ray.rllib.algorithms.impala import impala_learner
from ray.rllib.core.learner.learner import Learner

from registry import Refusal, Registrar, on_failure
from snapshot.adapters.support.attributes import Attributes, adapt, attributes_of, require
from snapshot.codec.types.instance_state import replace_attributes
from snapshot.core.deadline import TIMEOUT, Deadline
from snapshot.errors import BusyError

registrar = Registrar("snapshot.rllib")

_THREAD, _QUEUE = "_learner_thread", "_learner_thread_in_queue"
_COUNTERS = ("_num_added", "_offset", "_rng")
"""All that an empty circular buffer remembers."""


def _get_state(learner: Any) -> Attributes:
    require(learner, _THREAD, _QUEUE, "_learner_thread_out_queue")
    if learner.config.num_gpus_per_learner:
        raise Refusal(
            "the threads that load its batches onto the GPU cannot be captured: "
            "build the algorithm in a recipe with get_state and set_state"
        )
    batches = learner._learner_thread_in_queue
    _wait_until_idle(learner._learner_thread, batches)
    # The queue is saved as a description, so that no load refills one that a thread waits on.
    if isinstance(batches, CircularBuffer):
        require(batches, *_COUNTERS)
        shape = batches.num_batches, batches.iterations_per_batch
        described = shape, {name: copy.deepcopy(vars(batches)[name]) for name in _COUNTERS}
    else:
        described = batches.maxsize
    return {**attributes_of(learner, _THREAD, _QUEUE), _QUEUE: described}


def _wait_until_idle(thread: Any, batches: Any) -> None:
    deadline, left = Deadline(TIMEOUT.get()), batches.qsize()
    while thread.is_alive() and (batches.qsize() or not _waits_for_a_batch(thread)):
        if left != (left := batches.qsize()):
            deadline.touch()
        if deadline.expired:
            raise BusyError(f"RLlib's learner thread was still in one update after {deadline}")
        time.sleep(0.005)


def _waits_for_a_batch(thread: Any) -> bool:
    """Whether it is inside its queue's `get`, and has yet to take anything there."""
    code = type(thread._in_queue).get.__code__
    top = sys._current_frames().get(thread.ident)
    frames = [frame for frame, _ in traceback.walk_stack(top)] if top else []
    return any(
        frame.f_code is code and frame.f_locals.keys().isdisjoint(("item", "idx"))
        for frame in frames
    )


def _set_state(learner: Any, state: Attributes) -> None:
    if old := vars(learner).get(_THREAD):
        _wait_until_idle(old, old._in_queue)
        old.request_stop()
        old.join(TIMEOUT.get())
    batches: Any
    if isinstance(state[_QUEUE], int):
        batches = queue.Queue(state[_QUEUE])
    else:
        shape, counters = state[_QUEUE]
        batches = CircularBuffer(*shape)
        vars(batches).update(counters)
    replace_attributes(learner, {**state, _QUEUE: batches})
    impala_learner.BATCHES_PER_AGGREGATION = (
        learner.config.broadcast_interval
    )  # As `__init__` does.
    learner._learner_thread = impala_learner._LearnerThread(
        update_method=Learner.update,
        in_queue=batches,
        out_queue=learner._learner_thread_out_queue,
        learner=learner,
    )
    on_failure(learner._learner_thread.request_stop)
    learner._learner_thread.start()


adapt(registrar, impala_learner.IMPALALearner, _get_state, _set_state)
