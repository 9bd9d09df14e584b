"""The files of cluster/ and jobs/, against the schemas and linters of the programs that read them."""

import json
import os
import runpy
import shlex
import subprocess
import sys
import threading
from importlib import metadata, resources
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import ray
import yaml
from botocore.loaders import Loader
from botocore.model import ServiceModel
from botocore.validate import validate_parameters
from ray._raylet import GcsClient
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.core.generated.autoscaler_pb2 import AutoscalingState, FailedInstanceRequest
from ray.scripts.scripts import start as ray_start

from lrmt import ray_runtime
from lrmt.serving.server import LOW_LATENCY
from lrmt.sweep import cluster
from lrmt.sweep.config import Cluster, load_config
from tests.cluster.local_cluster import ROOT, need

CLUSTER = ROOT / "cluster"
KUBERNETES = "1.33"


def read(name):
    return list(yaml.safe_load_all((CLUSTER / name).read_text()))


def node_configs(name):
    return [node["node_config"] for node in read(name)[0]["available_node_types"].values()]


@pytest.mark.parametrize("name", ["aws.yaml", "gcp.yaml"])
def test_launcher_files_fit_rays_schema_and_keep_the_dashboard_private(name):
    (config,) = read(name)
    validate_config(prepare_config(config))
    assert config["auth_mode"] == "token"
    for role in ("worker", "head"):
        (command,) = (line for line in config[f"{role}_start_ray_commands"] if "ray start" in line)
        options = ray_start.make_context("start", shlex.split(command.partition("ray start")[2])).params
    assert options["dashboard_host"] == "127.0.0.1"
    assert options["autoscaling_config"] == f"~/{ray_runtime.LAUNCHER_CONFIG}"


def test_aws_nodes_fit_the_ec2_api_and_have_a_security_group_of_ours():
    ec2 = ServiceModel(Loader().load_service_model("ec2", "service-2"))
    for node in node_configs("aws.yaml"):
        validate_parameters(node | {"MinCount": 1, "MaxCount": 1}, ec2.shape_for("RunInstancesRequest"))
        assert node["InstanceType"] in ec2.shape_for("InstanceType").enum
        assert node["SecurityGroupIds"]


def test_gcp_nodes_fit_the_compute_api_and_have_a_network_of_ours():
    def strict(schema):
        """Google's discovery format as JSON Schema, with unknown keys refused."""
        result = {key: schema[key] for key in ("type", "enum") if schema.get(key, "any") != "any"}
        if "$ref" in schema:
            result["$ref"] = f"#/$defs/{schema['$ref']}"
        if "items" in schema:
            result["items"] = strict(schema["items"])
        if "properties" in schema:
            fields = {name: strict(field) for name, field in schema["properties"].items()}
            result |= {"properties": fields, "additionalProperties": False}
        return result

    document = resources.files("googleapiclient") / "discovery_cache" / "documents" / "compute.v1.json"
    definitions = {name: strict(one) for name, one in json.loads(document.read_bytes())["schemas"].items()}
    validator = jsonschema.Draft202012Validator({"$ref": "#/$defs/Instance", "$defs": definitions})
    for node in node_configs("gcp.yaml"):
        validator.validate(node)
        assert not validator.is_valid(node | {"scheduling": {"provisioningModel": "CHEAP"}})
        assert node["networkInterfaces"][0]["subnetwork"].endswith("/lrmt")


@pytest.mark.parametrize(
    ("cloud", "arguments"), [("aws", ["us-east-2"]), ("gcp", ["my-project", "us-central1-a"])]
)
def test_a_setup_script_prints_only_its_launcher_file_filled_in(cloud, arguments, tmp_path):
    """The clouds' programs are stand-ins here, so this says nothing of the calls to them."""
    for program in ("aws", "gcloud", "docker"):
        stand_in = '#!/bin/sh\ncase "$*" in login*) cat;; *Uri*) echo host/lrmt;; *) echo answer;; esac\n'
        (tmp_path / program).write_text(stand_in)
        (tmp_path / program).chmod(0o755)
    command = [CLUSTER / f"{cloud}-setup.sh", *arguments, "my-bucket", "203.0.113.7"]
    config = yaml.safe_load(subprocess.check_output(command, env={"PATH": f"{tmp_path}:{os.defpath}"}))
    assert "YOUR_" not in json.dumps(config)
    assert config["docker"]["image"].startswith("host/")
    validate_config(prepare_config(config))


def test_no_file_opens_a_port_to_every_address():
    for file in [*CLUSTER.iterdir(), *(ROOT / "dashboards").glob("*.*")]:
        assert not any(word in file.read_text() for word in ("0.0.0.0", "::/0", "LoadBalancer", "NodePort"))


def test_kuberay_pods_fit_the_kubernetes_schema():
    """KubeRay's own CRDs come in no Python package: its fields are checked only as far as Ray reads them."""
    ray_cluster, node_types = read("raycluster.yaml")
    spec = ray_cluster["spec"]
    kubernetes_validate.validate(node_types, KUBERNETES, strict=True)
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        template = {"apiVersion": "v1", "kind": "PodTemplate", "template": group["template"]}
        kubernetes_validate.validate(template, KUBERNETES, strict=True)
    assert spec["authOptions"] == {"mode": "token"}
    assert spec["rayVersion"] == metadata.version("ray")


def test_kuberays_autoscaler_sees_the_workers_that_lrmt_is_told_of():
    ray_cluster, node_types = read("raycluster.yaml")
    ray_cluster["metadata"]["namespace"] = "default"
    real = _derive_autoscaling_config_from_ray_cr(ray_cluster)  # which also validates it
    told = yaml.safe_load(node_types["data"]["node-types.yaml"])
    assert told["max_workers"] == real["max_workers"]
    for name, node in told["available_node_types"].items():
        assert node["max_workers"] == real["available_node_types"][name]["max_workers"]
        for resource in ("CPU", "GPU"):
            assert node["resources"][resource] == real["available_node_types"][name]["resources"][resource]


def test_the_rayjob_runs_a_valid_sweep_on_that_cluster():
    (job,) = read("rayjob.yaml")
    assert job["spec"]["clusterSelector"] == {
        "ray.io/cluster": read("raycluster.yaml")[0]["metadata"]["name"]
    }
    recipe, *overrides, _, out = shlex.split(job["spec"]["entrypoint"].removeprefix("lrmt sweep"))
    paths = [corpus.path for corpus in load_config(recipe, overrides).corpora if corpus.kind == "parallel"]
    assert all(path.startswith("s3://") for path in (*paths, out))


@pytest.mark.parametrize("name", ["aws.yaml", "gcp.yaml", "raycluster.yaml"])
def test_a_sweep_plans_for_32_h100s_while_only_the_head_runs(name, monkeypatch):
    config = read(name)[-1]
    config = yaml.safe_load(config["data"]["node-types.yaml"]) if "data" in config else config
    monkeypatch.setattr(ray_runtime, "_head_config", lambda: config)
    for module in (ray_runtime, cluster):
        monkeypatch.setattr(module, "running_nodes", lambda: [ray_runtime.NodeType({"CPU": 16}, 1, "head")])
    hardware = cluster.find_hardware(Cluster())
    assert (hardware.device, hardware.gpus, hardware.gpus_per_node, hardware.gpu_gib) == ("cuda", 32, 8, 79.6)


def test_an_embedded_ray_ignores_the_config_of_a_cluster_on_its_machine(embedded_ray, tmp_path, monkeypatch):
    (tmp_path / ray_runtime.LAUNCHER_CONFIG).write_text((CLUSTER / "aws.yaml").read_text())
    monkeypatch.setenv("HOME", str(tmp_path))
    assert ray_runtime.autoscaler_node_types() == []


def test_the_autoscalers_failures_are_told(embedded_ray, monkeypatch):
    """Reported to the real GCS, as the autoscaler reports them."""
    failed = FailedInstanceRequest(ray_node_type_name="h100", count=1, reason="no quota", failed_ts=2**40)
    state = AutoscalingState(autoscaler_state_version=2**40, failed_instance_requests=[failed])
    GcsClient(ray.get_runtime_context().gcs_address).report_autoscaling_state(state.SerializeToString())
    told, stopped = [], threading.Event()
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setattr(ray_runtime, "AUTOSCALER_SECONDS", 0)
    monkeypatch.setattr(ray_runtime.log, "warning", lambda problem: (told.append(problem), stopped.set()))
    (timer := threading.Timer(30, stopped.set)).start()
    ray._private.worker.listen_error_messages(None, stopped)
    timer.cancel()
    assert told == ["The autoscaler could not start a node of type h100: no quota"]


def test_the_rayservice_has_the_variables_of_lrmt_serve():
    spec = read("rayservice.yaml")[0]["spec"]["rayClusterConfig"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        variables = {one["name"]: one["value"] for one in group["template"]["spec"]["containers"][0]["env"]}
        assert variables == {name: value for name, value in LOW_LATENCY.items() if name.startswith("RAY_")}


def test_shell_scripts_pass_shellcheck():
    need("shellcheck")
    scripts = [*CLUSTER.glob("*.sh"), CLUSTER / "slurm.sbatch", ROOT / ".ci" / "install-programs"]
    subprocess.run(["shellcheck", *scripts], check=True)


def test_the_dockerfile_passes_hadolint_and_copies_files_that_exist():
    subprocess.run([Path(sys.executable).with_name("hadolint"), CLUSTER / "Dockerfile"], check=True)
    lines = map(str.split, (CLUSTER / "Dockerfile").read_text().splitlines())
    copies = [words[1:-1] for words in lines if words[:1] == ["COPY"] and not words[1].startswith("--from")]
    assert [name for names in copies for name in names if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("script", sorted((ROOT / "jobs").glob("*.py")), ids=lambda script: script.name)
def test_each_job_is_an_executable_command(script, monkeypatch, capsys):
    assert script.stat().st_mode & 0o100
    assert script.read_text().startswith("#!/usr/bin/env python\n")
    monkeypatch.setattr(sys, "argv", [str(script), "--help"])
    with pytest.raises(SystemExit) as ended:
        runpy.run_path(str(script), run_name="__main__")
    assert not ended.value.code
    assert capsys.readouterr().out.startswith("Usage: lrmt ")
