"""`ObjectRef`s, saved by value: ids mean nothing on another cluster."""

from typing import Any

import ray
from ray import exceptions

from snapshot.actors.runtime import control
from snapshot.actors.save.nodes import EncodedNode, encode_own_node
from snapshot.codec.jax_x64 import unpickled_whole
from snapshot.errors import BusyError, Problem

_TASK_ERROR_FIELDS = ("function_name", "traceback_str", "cause", "proctitle", "pid", "ip")


def capture(ref: ray.ObjectRef, path: str, timeout: float | None) -> EncodedNode:
    """Encode the value of a ref that is ready, or its error."""
    try:
        return encode_own_node(unpickled_whole(lambda: ray.get(ref, timeout=timeout)))
    except exceptions.RayTaskError as error:
        fields = _task_error_fields(error)
    except exceptions.GetTimeoutError:
        raise BusyError(f"the value of the ObjectRef at {path} did not arrive in time") from None
    except (exceptions.ObjectLostError, exceptions.ObjectStoreFullError) as error:
        return refusal(f"its value is lost or out of reach ({type(error).__name__})")
    except exceptions.RaySystemError as error:
        return refusal(f"its value cannot be read in the driver: {control.summary(error)}")
    except exceptions.RayError as error:
        fields = {"function_name": "", "traceback_str": str(error), "cause": error}
    encoded = encode_own_node(fields)
    encoded.failed = True
    return encoded


def refusal(reason: str) -> EncodedNode:
    return EncodedNode(problems=[Problem("", "ObjectRef", reason)])


def _task_error_fields(error: Any) -> dict[str, Any]:
    if "traceback_str" in vars(error):
        return {name: getattr(error, name) for name in _TASK_ERROR_FIELDS}
    # `ray.get` raised a class made on the spot, which keeps only the cause and the text.
    return {"function_name": "", "traceback_str": str(error), "cause": error.cause}
