"""The private parts of Ray that the product rests on. An upgrade that moves one fails here."""

import inspect
from pathlib import Path

import pytest
import ray

from study.execution.cluster import _importing_first_from, _switched_off


@pytest.mark.parametrize(
    ("constant", "reader"),
    [("ENABLE_RAY_CLUSTER", "services"), ("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "worker")],
)
def test_ray_reads_each_switch_when_it_starts_and_gets_it_back(constant, reader, monkeypatch):
    constants = ray._private.ray_constants
    assert f"ray_constants.{constant}" in inspect.getsource(getattr(ray._private, reader))
    monkeypatch.setattr(constants, constant, True)
    with _switched_off(constant):
        assert getattr(constants, constant) is False
    assert getattr(constants, constant) is True


@pytest.mark.parametrize("option", ["_memory", "_temp_dir"])
def test_init_takes_the_hidden_option(option):
    assert f'"{option}"' in inspect.getsource(ray.init)


def test_a_job_can_put_a_folder_first_on_its_workers_path():
    config = _importing_first_from(Path("/code"))
    config._py_driver_sys_path.append("/clone")
    config._serialize()
    assert list(config._get_proto_job_config().py_driver_sys_path) == ["/clone", "/code"]
