"""Actors, refs and Ray's callables."""

import ray

import snapshot
from tests.compat.format_1.output import save
from tests.compat.subjects import actors


def write():
    member, table = actors.Member.remote(), actors.Table.remote()
    gauge = snapshot.actor(actors.Gauge, num_cpus=0).remote()
    ref = ray.put([1, 2])
    ray.get(member.set.remote(table=table, refs=[ref]))
    ray.get([table.apply.remote(lambda own: own.update(key="value")), table.set.remote(number=7)])
    ray.get(gauge.set.remote(level=9, other="not saved"))
    save(
        "actors",
        {
            "member": member,
            "gauge": gauge,
            "ref": ref,
            "method": member.add,
            "decorated": actors.double,
            "wrapped": ray.remote(num_cpus=0)(actors.triple),
        },
    )
